/** WGSL and CUDA C++, as two tables over one tokenizer. The theme colours the tokens' names. */

import { StreamLanguage, type StringStream } from "@codemirror/language";

interface Dialect {
  name: string;
  commentsNest: boolean;
  /** Attributes or preprocessor lines. */
  meta: RegExp;
  keywords: RegExp;
  types: RegExp;
  builtins: RegExp;
  /** The words after which a name is being defined. */
  definers: RegExp;
}

interface State {
  comments: number;
  brackets: number;
  previousWord: string;
}

const NUMBER =
  /^(?:0x[\da-f.']+(?:p[+-]?\d+)?|0b[01']+|(?:\d[\d']*\.?\d*|\.\d+)(?:e[+-]?\d+)?)[a-z]*/i;
const STRING = /^(?:"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?)/;
const WORD = /^[\p{ID_Start}_]\p{ID_Continue}*/u;

/** Matches any one of some patterns, which white space separates. */
function anyOf(patterns: string): RegExp {
  return new RegExp(`^(?:${patterns.trim().split(/\s+/).join("|")})$`);
}

function blockComment(stream: StringStream, state: State, dialect: Dialect): string {
  while (state.comments && !stream.eol()) {
    if (stream.match("*/")) state.comments--;
    else if (dialect.commentsNest && stream.match("/*")) state.comments++;
    else stream.next();
  }
  return "comment";
}

function word(text: string, previous: string, dialect: Dialect): string {
  if (dialect.keywords.test(text)) return "keyword";
  // JupyterLab's themes have no colour for `typeName`.
  if (dialect.types.test(text)) return "variableName.special";
  if (dialect.definers.test(previous)) return "variableName.definition";
  return dialect.builtins.test(text) ? "variableName.standard" : "variableName";
}

function token(stream: StringStream, state: State, dialect: Dialect): string | null {
  if (state.comments) return blockComment(stream, state, dialect);
  if (stream.eatSpace()) return null;
  const previous = state.previousWord;
  state.previousWord = "";
  if (stream.match(/^%%gpu\b.*/) || stream.match(dialect.meta)) return "meta";
  if (stream.match(/^\/\/.*/)) return "comment";
  if (stream.match("/*")) {
    state.comments = 1;
    return blockComment(stream, state, dialect);
  }
  if (stream.match(STRING)) return "string";
  if (stream.match(NUMBER)) return "number";
  if (stream.match(WORD)) {
    state.previousWord = stream.current();
    return previous === "." ? "propertyName" : word(stream.current(), previous, dialect);
  }
  if (stream.eat(/[-+*/%=<>!&|^~?]/)) return "operator";
  if (stream.eat(/[{([]/)) state.brackets++;
  else if (stream.eat(/[})\]]/)) state.brackets = Math.max(0, state.brackets - 1);
  else if (stream.next() === ".") state.previousWord = ".";
  return null;
}

function define(dialect: Dialect): StreamLanguage<State> {
  return StreamLanguage.define<State>({
    name: dialect.name,
    startState: () => ({ comments: 0, brackets: 0, previousWord: "" }),
    token: (stream, state) => token(stream, state, dialect),
    indent: (state, textAfter, { unit }) =>
      state.comments ? null : Math.max(0, state.brackets - +/^[})\]]/.test(textAfter)) * unit,
    languageData: {
      commentTokens: { line: "//", block: { open: "/*", close: "*/" } },
      indentOnInput: /^\s*\}$/,
    },
  });
}

export const wgsl = define({
  name: "wgsl",
  commentsNest: true,
  meta: /^@\w*/,
  keywords: anyOf(`
    alias break case const const_assert continue continuing default diagnostic discard else enable
    false fn for if let loop override requires return struct switch true var while`),
  types: anyOf(`
    array atomic bool f16 f32 i32 u32 ptr vec[234][fhiu]? mat[234]x[234][fh]? sampler(_comparison)?
    texture_\\w+ function private workgroup uniform storage read write read_write`),
  builtins: anyOf(`
    abs a?(sin|cos|tan)h? atan2 all any arrayLength bitcast ceil clamp count(Leading|Trailing)Zeros
    countOneBits cross degrees determinant distance dot exp2? (extract|insert|reverse)Bits
    faceForward first(Leading|Trailing)Bit floor fma fract frexp inverseSqrt ldexp length log2? max
    min mix modf normalize pow quantizeToF16 radians reflect refract round saturate select sign
    smoothstep sqrt step transpose trunc (un)?pack[24]x\\w+ (atomic|subgroup|texture)[A-Z]\\w*
    (storage|workgroup)Barrier workgroupUniformLoad (global|local|subgroup)_invocation_id
    local_invocation_index num_workgroups workgroup_id subgroup_size`),
  definers: anyOf("alias fn struct"),
});

export const cuda = define({
  name: "cuda",
  commentsNest: false,
  meta: /^#\s*(?:include\s*<[^>]*>|\w*)/,
  keywords: anyOf(`
    alignas alignof asm auto break case class const constexpr continue decltype default delete do
    else enum explicit extern false for friend goto if inline namespace new noexcept nullptr
    operator private protected public return sizeof static static_assert struct switch template
    (const|reinterpret|static)_cast this true typedef typename union using virtual volatile while
    __(global|device|host|shared|constant|managed|restrict|forceinline|noinline|launch_bounds)__`),
  types: anyOf(`
    bool void signed unsigned (char|short|int|long|float|double)[1-4]? u(char|short|int|long)[1-4]
    u?longlong[1-4] u?int(8|16|32|64|ptr)_t size_t ptrdiff_t dim3 (__)?half2? __nv_bfloat162?`),
  builtins: anyOf(`
    threadIdx blockIdx blockDim gridDim warpSize __\\w+ atomic[A-Z]\\w* make_[a-z]+[1-4] printf
    assert abs min max isnan isinf isfinite a?(sin|cos|tan)h?f? (atan2|sincos|r?sqrt|cbrt|pow)f?
    (exp|exp2|expm1|log|log2|log10|log1p|erfc?|hypot|floor|ceil|trunc|round|rint|copysign)f?
    (fabs|fmin|fmax|fmod|fma)f?`),
  definers: anyOf("class enum namespace struct union void"),
});
