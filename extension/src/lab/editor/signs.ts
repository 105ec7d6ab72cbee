/** Tells a text's language by the signs that kernelbook/notebook/_languages.py looks for. */

const PYTHON_LONG_STRING = /("""|''')[^]*?(?:\1|$)/g;
const PYTHON_FUNCTION = /^[ \t]*def\s+\w+\s*\(/m;
const WGSL_SIGN =
  /^[ \t\ufeff]*(@(compute|workgroup_size|vertex|fragment)\b|@(group|binding)\s*\(\d|fn\s+\w+\s*\()/m;
const CUDA_SIGN =
  /^(?:[^"'#\n]|"C")*?\b__(global|device)__\s(?!\s*=)|^[ \t\ufeff]*(#\s*include\s*[<"]|int\s+main\s*\()/m;

/** The kernel also asks whether the text parses as Python, which half-typed Python would fail. */
export function languageBySigns(text: string): "python" | "wgsl" | "cuda" {
  const code = text.replace(PYTHON_LONG_STRING, "");
  if (PYTHON_FUNCTION.test(code)) return "python";
  return WGSL_SIGN.test(code) ? "wgsl" : CUDA_SIGN.test(code) ? "cuda" : "python";
}
