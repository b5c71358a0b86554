// YAML as kubectl reads it. Its parser descends from libyaml, and takes some things that YAML 1.2 forbids.
import {
  Composer,
  CST,
  type Document,
  type DocumentOptions,
  Lexer,
  LineCounter,
  Parser,
  type ScalarTag,
  type SchemaOptions,
  type YAMLError,
} from 'yaml';

export interface YamlProblem {
  line: number;
  /** May quote the file. */
  message: string;
  /** Quotes nothing, for a file that holds credentials. */
  discreetMessage: string;
}

export interface ParsedYaml {
  documents: Document[];
  /** Only the first of each document, since one syntax error sets off others. */
  problems: YamlProblem[];
  lineAt(offset: number): number;
}

/** A bracketed or quoted value that goes on in a line with too little indentation for YAML 1.2. */
interface Unindented {
  start: number;
  end: number;
}

/** Pasted from a web page, these look like plain spaces. */
const ODD_SPACE = /[\u00a0\u2000-\u200b\u202f\u3000]/;
/** Before a key or after its colon, they would silently become part of the key. */
const ODD_SPACE_AT_KEY =
  /^[ -]*(?:[\u00a0\u2000-\u200b\u202f\u3000][ -]*)+\w[\w./-]*:|^ *(?:- +)*[\w./-]+:[\u00a0\u202f]/m;
const ODD_SPACE_MESSAGE = 'has a no-break or other special space where YAML needs a plain one';
const BASE64 = /^[a-z\d+/]*={0,2}$/i;
/** The lexer's own marks, which stand for no text. */
const MARKS: readonly string[] = [CST.DOCUMENT, CST.SCALAR, CST.FLOW_END];
const DEPTH_CHANGE = new Map([
  ['[', 1],
  ['{', 1],
  [']', -1],
  ['}', -1],
]);

/** Go makes text of the bytes. PyYAML, and so Ansible, writes this tag for a value that is bytes. */
const BINARY: ScalarTag = {
  tag: 'tag:yaml.org,2002:binary',
  resolve(source, onError) {
    const data = source.replace(/\s/g, '');
    if (data.length % 4 !== 0 || !BASE64.test(data)) onError('a !!binary value must be base64');
    return Buffer.from(data, 'base64').toString();
  },
  stringify: ({ value }) => JSON.stringify(Buffer.from(`${value}`).toString('base64')),
};

function isOpenQuote(lexeme: string): boolean {
  if (lexeme[0] === "'") return !lexeme.slice(1).replaceAll("''", '').endsWith("'");
  return lexeme[0] === '"' && !lexeme.slice(1).replace(/\\./gs, '').endsWith('"');
}

/** `nextInBrackets` is the character after a lexeme's first, if it stands in brackets. The length stays, and so do the lines. */
function asGoMeansIt(lexeme: string, nextInBrackets = ''): string[] {
  // As in `[cat, -]`, where the library sees the beginning of a list.
  if (lexeme === '-' && /[,\]}]/.test(nextInBrackets)) return [CST.SCALAR, lexeme];
  if (lexeme[0] !== '"' || !lexeme.includes("\\'")) return [lexeme];
  const known = lexeme.replace(/\\./gs, (sequence) => (sequence === "\\'" ? "'" : sequence));
  return [known, ' '.repeat(lexeme.length - known.length)].filter(Boolean);
}

/**
 * Go asks for no indentation inside brackets or quotes. The library asks for none at the top of a document, and has no
 * option for the rest. So where its lexer cuts such a value short, a new lexer takes over at the value's beginning.
 */
function* lexemesOf(text: string, unindented: Unindented[] = []): Generator<string> {
  let lexer = new Lexer().lex(text);
  /** The lexemes of the outermost open bracket so far, which begin at `start`. */
  let held: string[] = [];
  let [start, end, depth, isText] = [0, 0, 0, false];
  for (let next = lexer.next(); !next.done; next = lexer.next()) {
    const lexeme = next.value;
    const isCut = !isText && (lexeme === CST.FLOW_END || isOpenQuote(lexeme));
    if (isCut && unindented.at(-1)?.start !== start) {
      unindented.push({ start, end: text.length });
      lexer = new Lexer().lex(text.slice(start));
      // That is the mark of a new document, and this is none.
      lexer.next();
      [held, end, depth] = [[], start, 0];
      continue;
    }
    if (!isText) held.push(...asGoMeansIt(lexeme, depth > 0 ? text[end + 1] : undefined));
    // The lexer puts an empty text between `-` and a comma, where the `-` is now the text.
    else if (lexeme === '' && held.at(-2) === '-') held.pop();
    else held.push(lexeme);
    if (isText || !MARKS.includes(lexeme)) end += lexeme.length;
    if (!isText) depth = lexeme === CST.FLOW_END ? 0 : Math.max(0, depth + (DEPTH_CHANGE.get(lexeme) ?? 0));
    isText = !isText && lexeme === CST.SCALAR;
    if (depth > 0) continue;
    const last = unindented.at(-1);
    if (last?.start === start) last.end = Math.min(last.end, end);
    yield* held;
    [held, start] = [[], end];
  }
  yield* held;
}

/** The text with its quoted values, block values and comments blanked, since any character may stand in those. */
function structureOf(text: string): string {
  let [structure, previous, inBlock] = ['', '', false];
  for (const lexeme of lexemesOf(text)) {
    const isText = previous === CST.SCALAR;
    const isFree = isText ? inBlock : /^["'#]/.test(lexeme);
    if (isText || !MARKS.includes(lexeme)) structure += isFree ? lexeme.replace(/[^\n]/g, '#') : lexeme;
    inBlock = !isText && (inBlock || /^[|>]/.test(lexeme));
    previous = lexeme;
  }
  return structure;
}

/** Of keys that are repeated, the last counts. `firstLine` is for a text that is only part of its file. */
export function parseYaml(text: string, options: DocumentOptions & SchemaOptions = {}, firstLine = 1): ParsedYaml {
  const lines = new LineCounter();
  const lineAt = (offset: number): number => firstLine - 1 + lines.linePos(offset).line;
  const unindented: Unindented[] = [];
  function* tokens(): Generator<CST.Token> {
    const parser = new Parser(lines.addNewLine);
    lines.addNewLine(0);
    for (const lexeme of lexemesOf(text, unindented)) yield* parser.next(lexeme);
    yield* parser.end();
  }
  const composer = new Composer({
    ...options,
    customTags: ['null', BINARY],
    merge: true,
    uniqueKeys: false,
    // This lets a comment follow a quote or a bracket without a space.
    strict: false,
    logLevel: 'silent',
  });
  const documents = [...composer.compose(tokens())];

  const structure = ODD_SPACE.test(text) ? structureOf(text) : '';
  const oddSpaceAt = (offset: number): YamlProblem => ({
    line: lineAt(offset),
    message: ODD_SPACE_MESSAGE,
    discreetMessage: ODD_SPACE_MESSAGE,
  });
  const describe = ({ pos: [offset], message, code }: YAMLError): YamlProblem => {
    const { line } = lines.linePos(offset);
    if (ODD_SPACE.test(structure.slice(lines.lineStarts[line - 1], lines.lineStarts[line]))) return oddSpaceAt(offset);
    // A bracket or quote that is left open takes in the lines after it, so the error shows far from its cause.
    const open = unindented.find(({ start, end }) => lineAt(start) < lineAt(offset) && lineAt(offset) <= lineAt(end));
    const hint = open ? `; see that the ${text[open.start]} on line ${lineAt(open.start)} is closed` : '';
    return { line: lineAt(offset), message: message + hint, discreetMessage: `is not valid YAML (${code})${hint}` };
  };
  const atKey = structure.search(ODD_SPACE_AT_KEY);
  const problems =
    atKey >= 0 ? [oddSpaceAt(atKey)] : documents.flatMap(({ errors }) => errors.slice(0, 1).map(describe));
  return { documents, problems, lineAt };
}
