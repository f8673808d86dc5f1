// What the routes give, as /api/openapi.json describes it.

export type Status = 'running' | 'idle' | 'waiting' | 'ended';

export interface ServerInfo {
  version: string;
  cwd: string;
  home: string | null;
}

export interface Listed {
  id: string;
  status: Status;
  cwd: string;
  name: string;
  title: string;
  updated: number;
  turns: number;
  tokens: number;
  cost: number | null;
  excerpt: string | null;
  damage: string | null;
}

export interface Sent {
  seq: number | null;
  text: string;
  html: string;
  next: string | null;
  draft: string | null;
}

export interface Question {
  id: number;
  agent: string;
  text: string;
  detail: string;
  options: string[];
  refusals: string[];
  isOpenEnded: boolean;
}

export interface Command {
  name: string;
  usage: string;
  description: string;
  runs: string | null;
}

export interface Variable {
  name: string;
  kind: string;
  summary: string;
}

export interface State {
  status: Status;
  isWorking: boolean;
  revision: number;
  model: string | null;
  effort: string;
  efforts: string[];
  mode: string;
  modes: string[];
  context: [number, number] | null;
  variables: Variable[];
  commands: Command[];
  questions: Question[];
  unread: [number, string][];
  todos: [string, string][];
}

export interface Agent {
  id: string;
  depth: number;
  label: string;
  activity: string;
  isRunning: boolean;
  tokens: number;
  cost: number | null;
}

export interface Part {
  seq: number;
  place: number;
  html: string;
  isOpen: boolean;
}

export interface Range {
  start: number;
  parts: Part[];
}

export interface Draft {
  reply: string;
  outputs: [string, string][];
}

export type Frame =
  | { type: 'parts'; data: Range }
  | { type: 'state'; data: State }
  | { type: 'agents'; data: Agent[] }
  | { type: 'draft'; data: Draft }
  | { type: 'notice'; data: { text: string; isWarning: boolean } };

export interface Table {
  length: number;
  width: number;
  isSortable: boolean;
  hasMembers: boolean;
  columns: { name: string; type: string }[];
  rows: { position: number; label: string; cells: string[] }[];
}

export interface Page {
  kind: string;
  text: string | null;
  table: Table | null;
}

export interface ChangedFile {
  path: string;
  added: number;
  removed: number;
  html: string;
}

export interface Changes {
  isRecorded: boolean;
  count: number;
  files: ChangedFile[];
  turns: { number: number; request: string; time: number }[];
}

export interface Branch {
  id: string;
  label: string;
  files: ChangedFile[];
  isMerged: boolean;
  attempt: {
    group: number;
    request: string;
    rank: number;
    answer: string;
    passed: boolean | null;
    checks: string;
  } | null;
}

export interface Overview {
  tokens: number;
  window: number;
  shares: [string, number][];
  compactions: {
    seq: number;
    time: number;
    reason: string;
    tokens: number;
    messages: number;
    summary: string;
  }[];
}

export interface Original {
  seq: number;
  kind: string;
  excerpt: string;
  text: string;
  isCompacted: boolean;
}

// The page's own shapes.

/** What the person has written. */
export interface Letter {
  text: string;
  files?: File[];
  queue?: boolean;
}

/** A view beside the notebook. */
export interface View {
  element: HTMLElement;
  update(): void;
}

export type Child = Node | string | false | null | undefined;
