import { after } from 'node:test';
import { ControlPlane } from '../../support/control-plane.js';
import { fromControlPlane } from '../../support/status-page.js';
import { statusPageTests } from '../../support/status-suite.js';

const plane = await ControlPlane.start();
after(() => plane.stop());

// The API server's own service has an endpoint that is no pod, and would count as failing without the range.
const options = { workers: 2, allowEndpointCidrs: '192.0.2.10/32' };
statusPageTests('a cluster and 2 workers', fromControlPlane(plane, options));
