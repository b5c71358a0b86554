import { after } from 'node:test';
import { ControlPlane } from '../support/control-plane.js';
import { fromControlPlane } from '../support/status-page.js';
import { statusPageTests } from '../support/status-suite.js';

const plane = await ControlPlane.start();
after(() => plane.stop());

statusPageTests('a cluster and 2 workers', fromControlPlane(plane, { workers: 2 }));
