import { STATUS_CODES } from 'node:http';
import type { GatewayError } from '../model/errors.js';
import { fieldLines } from '../wire/writing.js';

export const VALID_REASON = /^[\t -~\x80-\xff]+$/;

let dateSecond = 0;
let dateText = '';

export function statusLine(status: number, reason: string): string {
  if (status === 200 && reason === 'OK') return 'HTTP/1.1 200 OK\r\n';
  return `HTTP/1.1 ${status} ${VALID_REASON.test(reason) ? reason : (STATUS_CODES[status] ?? '')}\r\n`;
}

export function dateLine(): string {
  const second = Math.floor(Date.now() / 1000);
  if (second !== dateSecond) [dateSecond, dateText] = [second, `Date: ${new Date(second * 1000).toUTCString()}\r\n`];
  return dateText;
}

/** A whole reply for a connection that has no request to answer through, after which it closes. */
export function closingReply(error: GatewayError): string {
  const body = `${JSON.stringify(error.toStatus())}\n`;
  const headers = ['Content-Type', 'application/json', 'Content-Length', `${Buffer.byteLength(body)}`];
  return `${statusLine(error.code, '')}${fieldLines(headers)}${dateLine()}Connection: close\r\n\r\n${body}`;
}
