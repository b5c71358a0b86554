export interface Subject {
  kind: 'Pod' | 'Service' | 'Gateway';
  namespace?: string;
  name: string;
  /** `spec.containers{NAME}` */
  fieldPath?: string;
}

export interface NewEvent {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  involvedObject: Subject;
}

export type Report = (newEvent: NewEvent) => void;

export const THE_GATEWAY: Subject = { kind: 'Gateway', name: 'slashgate' };

export function warning(involvedObject: Subject, reason: string, message: string): NewEvent {
  return { type: 'Warning', reason, message, involvedObject };
}

export function notice(involvedObject: Subject, reason: string, message: string): NewEvent {
  return { type: 'Normal', reason, message, involvedObject };
}

export function subjectOf(kind: 'Pod' | 'Service', { namespace, name }: { namespace: string; name: string }): Subject {
  return { kind, namespace, name };
}
