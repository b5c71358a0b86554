/** When a certificate that the gateway presents ends. For a chain, that is when the first of its certificates does. */
export interface CertificateExpiry {
  file: string;
  /** In milliseconds since 1970, as is `warnsAt`. */
  expiresAt: number;
  /** From then on, its renewal is overdue. */
  warnsAt: number;
  /** Set while it is not valid, or its renewal is overdue. */
  problem: { reason: string; message: string } | undefined;
}
