// What follows affects the whole process, so only the commands that serve, and their workers, import this.
import { Socket } from 'node:net';
import { setFlagsFromString } from 'node:v8';

// If the objects made at one place in the code have outlived a collection, as a burst of sign-ins' do, V8 makes all later
// ones in the old heap. They then keep each ended request alive, and every request costs a third more from then on.
setFlagsFromString('--no-allocation-site-pretenuring');

// Node 20's `Socket` copies its options and adds to the copy. While V8 has seen options of only a few shapes there,
// each addition takes a slow path, and a socket costs ten times as much to make. This shows it many shapes.
for (let i = 0; i < 32; i++) new Socket({ [`shape${i}`]: true });
