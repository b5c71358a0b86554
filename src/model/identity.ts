export interface User {
  name: string;
  uid: string;
  groups: string[];
  extra?: Record<string, string[]> | undefined;
}

export interface TokenEntry {
  token: string;
  user: User;
}
