"""Writes random, valid shaders on integers, whose results the specification fixes to the bit."""

import random

THREADS = 16
_HEADER = """struct Pair { u: u32, v: vec3i, a: array<u32, 3> }
@group(0) @binding(0) var<storage> given: array<u32>;
@group(0) @binding(1) var<storage, read_write> rows: array<array<u32, 8>>;
var<private> seed: u32;
var<private> own: Pair;
var<private> me: u32;
var<workgroup> tile: array<Pair, 16>;
fn note(x: u32) { seed = seed * 31 + x; }
"""
_LONG, _NESTED = "array<u32, 70>", "array<array<u32, 3>, 2>"
_PARTS = {
    "Pair": {".u": "u32", ".v": "vec3i", ".a": "array<u32, 3>"},
    "vec3i": {".x": "i32", ".z": "i32", 3: "i32"},
    "array<u32, 3>": {"[1]": "u32", 3: "u32"},
    "array<u32, 8>": {8: "u32"},
    _NESTED: {"[0]": "array<u32, 3>", 2: "array<u32, 3>"},
    _LONG: {"[69]": "u32", 70: "u32"},
}
"""A number is the length that a computed index has to stay under."""
_TYPES = ("u32", "u32", "i32", "bool", "vec3i", "Pair", "array<u32, 3>", _NESTED, _LONG)
_GLOBALS = {"seed": "u32", "own": "Pair", "tile[me]": "Pair", "rows[me]": "array<u32, 8>"}
_ARITHMETIC = ("+", "-", "*", "/", "%", "&", "|", "^")
_FORMS = {
    "u32": (
        "u32({i32})", "u32({bool})", "({u32} >> {u32})", "({u32} << {u32})", "(~{u32})",
        "min({u32}, {u32})", "countOneBits({u32})", "firstLeadingBit({u32})",
        "select({u32}, {u32}, {bool})", "({u32} % 5)", "({u32} / 3)", "({u32} + 4294967295)",
        "given[{u32} % arrayLength(&given)]", "array(3u, 1, 4, 1, 5)[{u32} % 5]",
    ),
    "i32": (
        "i32({u32})", "(-{i32})", "abs({i32})", "({i32} >> {u32})", "max({i32}, -3)",
        "dot({vec3i}, {vec3i})", "({i32} % 4)", "({i32} / -2)", "(7 - {i32})",
    ),
    "bool": (
        "({u32} < {u32})", "({i32} >= {i32})", "({u32} % 3 == 0)", "(({u32} & 4) != 0)",
        "({bool} && {bool})", "({bool} || {bool})", "(!{bool})", "({bool} != {bool})",
        "any({vec3i} > {vec3i})", "({bool} | {bool})",
    ),
    "vec3i": ("vec3({i32}, {i32}, 2)", "vec3({i32})", "({vec3i}).zxy", "({vec3i} * {i32})"),
}  # fmt: skip


def random_program(seed):
    """A small one: lavapipe can take minutes to compile many long arrays."""
    generator = random.Random(seed)
    while True:
        text = _Writer(generator).program()
        if 2000 < len(text) < 7000 and text.count("70") < 7:
            return text


class _Writer:
    def __init__(self, generator):
        self.random, self.pick = generator, generator.choice
        self.functions, self.count = [], 0
        self.variables, self.values, self.returns = {}, {}, None

    def program(self):
        functions = [self.function(f"f{n}") for n in range(self.random.randint(1, 3))]
        self.variables, self.values, self.returns = dict(_GLOBALS), {"me": "u32"}, None
        return f"""{_HEADER}{"".join(functions)}fn run() {self.block(3, ())}
@compute @workgroup_size({THREADS}) fn main(@builtin(local_invocation_index) i: u32) {{
    me = i; seed = given[i]; own.v = vec3(i32(seed), i32(i) - 8, 3); own.u = i;
    tile[me] = own;  // Plain wgpu does not zero it.
    run();
    {self.noted("own", "Pair")} {self.noted("tile[me]", "Pair")}
    rows[i][0] ^= seed;
}}"""

    def function(self, name):
        value, target, self.returns = (self.pick(_TYPES) for _ in range(3))
        self.variables = _GLOBALS | {"(*p)": target}
        self.values = {"me": "u32", "x": value}
        body = f"{self.block(2, ())}\nreturn {self.expression(self.returns, 1)};"
        self.functions.append((name, value, target, self.returns))
        return f"fn {name}(x: {value}, p: ptr<function, {target}>) -> {self.returns} {{{body}}}\n"

    def path(self, roots, wanted, depth):
        """A root or a part of one that has the wanted type, or None."""
        found, pending = [], [((name,), type_) for name, type_ in roots.items()]
        while pending:
            steps, type_ = pending.pop()
            found += [steps] * (type_ == wanted)
            pending += [((*steps, step), part) for step, part in _PARTS.get(type_, {}).items()]
        if not found:
            return None
        return "".join(
            step if isinstance(step, str) else f"[{self.expression('u32', depth - 1)} % {step}]"
            for step in self.pick(found)
        )

    def expression(self, type_, depth):
        """Never a const-expression, whose overflow would be an error."""
        if depth < 0 and type_ == "u32":
            return self.pick(("me", "seed"))
        chance = self.random.random() if depth > 0 else 1
        if chance < 0.2 and (call := self.call(type_, depth)):
            return call
        if chance < 0.45 and type_ in ("u32", "i32", "vec3i"):
            return self.filled(f"({{{type_}}} {self.pick(_ARITHMETIC)} {{{type_}}})", depth)
        if chance > 0.8 and (path := self.path(self.variables | self.values, type_, depth)):
            return path
        if type_ in _FORMS:
            return self.filled(self.pick(_FORMS[type_][: None if depth > 0 else 4]), depth)
        if type_ == _LONG:
            return self.path(self.variables | self.values, type_, depth) or f"{_LONG}()"
        parts = {"Pair": _PARTS["Pair"].values(), _NESTED: ["array<u32, 3>"] * 2}
        args = (self.expression(part, depth - 1) for part in parts.get(type_, ["u32"] * 3))
        return f"{type_}({', '.join(args)})"

    def filled(self, form, depth):
        first, *rest = form.split("{")
        holes = (piece.split("}") for piece in rest)
        return first + "".join(self.expression(type_, depth - 1) + text for type_, text in holes)

    def call(self, type_, depth):
        for name, value, target, returns in self.random.sample(self.functions, len(self.functions)):
            own = [
                key for key, of in self.variables.items() if of == target and key not in _GLOBALS
            ]
            if own and type_ in (returns, None):
                return f"{name}({self.expression(value, depth - 1)}, &{self.pick(own)})"
        return None

    def noted(self, text, type_):
        if type_ not in _PARTS:
            return f"note(u32({text}));"
        parts = _PARTS[type_].items()
        return " ".join(
            self.noted(text + (step if isinstance(step, str) else f"[me % {step}]"), part)
            for step, part in parts
        )

    def block(self, depth, jumps, ending=""):
        outer = self.variables, self.values
        self.variables, self.values = dict(self.variables), dict(self.values)
        lines = [self.statement(depth, jumps) for _ in range(self.random.randint(1, 2 + depth))]
        new = [(name, type_) for name, type_ in self.variables.items() if name not in outer[0]]
        lines += [self.noted(*each) for each in new]
        self.variables, self.values = outer
        return "{\n" + "\n".join(lines) + ending + "\n}"

    def statement(self, depth, jumps):
        """`jumps` are those that have somewhere to go; None is inside `continuing`."""
        self.count += 1
        name, type_ = f"v{self.count}", self.pick(_TYPES)
        kind = self.pick(
            ("var", "let", "=", "=", "call", "jump", *["if", "switch", "loop"] * depth)
        )
        if kind in ("var", "let"):
            value = self.expression(type_, 2)
            (self.variables if kind == "var" else self.values)[name] = type_
            return f"{kind} {name} = {value};" if self.count % 4 else f"{kind} {name} = {value};;"
        if kind == "=" and (target := self.path(self.variables, type_, 1)):
            op = self.pick(("", *_ARITHMETIC)) if type_ in ("u32", "i32", "vec3i") else ""
            return f"{target} {op}= {self.expression(type_, 2)};"
        if kind == "call" and self.functions:
            function, value, target, returns = self.pick(self.functions)
            start = f"var {name} = {self.expression(target, 1)};"
            result = f"let {name}r = {function}({self.expression(value, 1)}, &{name});"
            self.variables[name] = target
            return f"{start} {result} {self.noted(f'{name}r', returns)}"
        if kind == "jump" and jumps is not None:
            value = self.expression(self.returns, 1) if self.returns else ""
            jump = self.pick((f"return {value}", *jumps, *jumps))
            return f"if {self.expression('bool', 1)} {{ note({self.count}); {jump}; }}"
        if kind in ("if", "switch", "loop"):
            return getattr(self, f"_{kind}")(name, depth - 1, jumps)
        return f"note({self.expression('u32', 3)});"

    def _if(self, _, depth, jumps):
        arms = [
            f"if {self.expression('bool', 2)} {self.block(depth if n < 2 else 0, jumps)}"
            for n in range(self.pick((1, 1, 2, 5)))
        ]
        return " else ".join(arms + [self.block(0, jumps)] * self.random.randint(0, 1))

    def _switch(self, _, depth, jumps):
        selectors = self.random.sample([*map(str, range(7)), "default"], 8)
        cases = [selectors[:3], selectors[3:4], *([each] for each in selectors[4:])]
        kept = [case for case in cases if "default" in case or self.random.random() < 0.5]
        inner = None if jumps is None else (*jumps, "break")
        bodies = (
            f"case {', '.join(case)} {self.block(depth if n < 2 else 0, inner)}"
            for n, case in enumerate(kept)
        )
        return f"switch {self.expression('u32', 1)} % 8 {{ {' '.join(bodies)} }}"

    def _loop(self, name, depth, jumps):
        count = f"let {name}n = {self.expression('u32', 1)} % 4;"
        body = self.block(depth, None if jumps is None else ("break", "continue"))
        return count + self.pick(
            (
                f"for (var {name} = 0u; {name} < {name}n; {name}++) {body}",
                f"var {name} = 0u; while {name} < {name}n {{ {name}++; {body} }}",
                f"var {name} = 0u; loop {{ let k = {name}; {body} continuing "
                + self.block(0, None, f" {name}++; break if k >= {name}n;")
                + "}",
            )
        )
