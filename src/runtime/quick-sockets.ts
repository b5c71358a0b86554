import { Socket } from 'node:net';

// Node 20's `Socket` copies its options and adds to the copy. While V8 has seen options of only a few shapes there,
// each addition takes a slow path, and a socket costs ten times as much to make. This shows it many shapes.
// It affects the whole process, so only the command line and its workers import it.
for (let i = 0; i < 32; i++) new Socket({ [`shape${i}`]: true });
