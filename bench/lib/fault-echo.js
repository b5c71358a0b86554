import { fileURLToPath } from 'node:url';
import grpc from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';

const proto = fileURLToPath(new URL('../../test/fixtures/echo.proto', import.meta.url));

/** The gRPC service of the fault run: the class of its clients, with the definition in `service`. */
export const { Echo } = grpc.loadPackageDefinition(loadSync(proto)).test;
