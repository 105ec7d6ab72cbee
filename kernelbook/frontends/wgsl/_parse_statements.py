"""Parses statements, and refuses the jumps that have nowhere to go."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbook.frontends.wgsl._parse_expressions import ExpressionParser
from kernelbook.frontends.wgsl._syntax import (
    Assertion,
    Assignment,
    Attributes,
    Branches,
    Call,
    Case,
    Compound,
    Expression,
    Jump,
    Name,
    Node,
    Repeat,
    Statement,
    Switch,
    Variable,
    root_of,
)
from kernelbook.frontends.wgsl._tokens import CLOSE_TEMPLATE, END, OPEN_TEMPLATE, Tokens

_ASSIGNMENTS = frozenset(("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="))
_BRACES = "A body needs braces, even around one statement."


@dataclass
class _Enclosing:
    kind: str
    """loop, switch or continuing."""
    first_continue: int | None = None


class StatementParser(ExpressionParser):
    def __init__(self, tokens: Tokens) -> None:
        super().__init__(tokens)
        self.steps: list[Node] = []
        self._hidden: list[dict[str, Variable | None]] = []
        """For each open scope, what its names meant outside it."""
        self._enclosing: list[_Enclosing] = []

    def open_scope(self) -> None:
        self.deeper()
        self._hidden.append({})

    def close_scope(self) -> None:
        self.depth -= 1
        self.locals.update(self._hidden.pop())

    def declare(self, variable: Variable) -> None:
        name, hidden = variable.name, self._hidden[-1]
        if name in hidden:
            self.fail(f"`{name}` is declared twice in one scope", "Rename one.", variable.first)
        hidden[name], self.locals[name] = self.locals.get(name), variable

    def semicolon(self) -> None:
        tokens, at = self.tokens, self.at
        if self.texts[at] != ";" and tokens.span(at, at).line > tokens.span(at - 1, at - 1).line:
            self.fail("expected `;` after this", "End the statement with a semicolon.", at - 1)
        self.expect(";")

    def variable(self, attributes: Attributes) -> Variable:
        kind = self.word()
        has_template = kind == "var" and self.take(OPEN_TEMPLATE)
        template = self.listed(self.dotted_word, CLOSE_TEMPLATE) if has_template else ()
        first, name = self.at, self.new_name()
        type_ = self.name() if self.take(":") else None
        value = self.expression() if self.take("=") else None
        if value is None and kind in ("let", "const"):
            self.unexpected(
                "`=`", f"A `{kind}` needs a value. Use `var` for one that is set later."
            )
        if value is None and type_ is None:
            self.fail(f"`{name}` needs a type or a value", f"Write `{name}: f32`, say.", first)
        return Variable(first, first, name, kind, attributes, type_, value, template)

    def assertion(self) -> Assertion:
        first = self.at
        self.at += 1
        condition = self.expression()
        return Assertion(first, self.at - 1, condition)

    def statements(self, *ends: str) -> Compound:
        """From `{` up to `}` or one of `ends`, in the scope that is open."""
        self.attributes()
        first, found = self.at, []
        self.expect("{", _BRACES)
        while (token := self.texts[self.at]) != "}" and token not in ends:
            if token is END:
                self.fail("this `{` is never closed", "Add its `}`.", first)
            if token == "break" and self.texts[self.at + 1] == "if" and "break if" in ends:
                break
            if not self.take(";"):
                found.append(self._statement())
        return Compound(first, self.at, found)

    def _compound(self) -> Compound:
        self.open_scope()
        body = self.statements()
        self.at += 1
        self.close_scope()
        return body

    def _statement(self) -> Statement:
        self.attributes()
        statement: Statement
        match self.texts[self.at]:
            case "{":
                return self._compound()
            case "if":
                statement = self._branches()
            case "switch":
                statement = self._switch()
            case "for" | "while" | "loop":
                statement = self._repeat()
            case token:
                if token in ("break", "continue", "return", "discard"):
                    statement = self._jump()
                else:
                    statement = self.assertion() if token == "const_assert" else self._simple()
                self.semicolon()
        self.steps.append(statement)
        return statement

    def _simple(self, may_declare: bool = True) -> Statement:
        first, token = self.at, self.texts[self.at]
        if may_declare and token in ("var", "let", "const"):
            variable = self.variable({})
            self.declare(variable)
            return variable
        if self.take("_"):
            self.expect("=")
            value = self.expression()
            return Assignment(first, self.at - 1, None, "=", value)
        if not token.isidentifier() and token not in ("*", "(", "&"):
            self.unexpected("a statement")
        target, op = self.operand(), self.texts[self.at]
        if op not in _ASSIGNMENTS and op not in ("++", "--"):
            if isinstance(target, Call):
                return target
            declares = isinstance(target, Name) and op.isidentifier()
            self.unexpected("`=`", f"Declare it as `var {op}: T = …;`." if declares else "")
        self.at += 1
        if root := root_of(target):
            root.reads = op != "="
            self.note_written(root)
        operand = self.expression() if op in _ASSIGNMENTS else None
        return Assignment(first, self.at - 1, target, op, operand)

    def _jump(self) -> Jump:
        first, kind = self.at, self.word()
        around = [each for each in self._enclosing if kind == "break" or each.kind != "switch"]
        if kind == "break" and self.texts[self.at] == "if":
            self.fail(
                "`break if` has to end a `continuing` block", "Write `if … { break; }`.", first
            )
        if kind in ("break", "continue"):
            if not around:
                self.fail(f"`{kind}` is outside any loop", "Use `return` to end a function.", first)
            around = around[-1:]
        if any(each.kind == "continuing" for each in around):
            fix = "End the block with `break if condition;`, or move this into the loop's body."
            self.fail(f"`{kind}` cannot leave a `continuing` block", fix, first)
        if kind == "continue":
            around[0].first_continue = around[0].first_continue or first
        has_value = kind == "return" and self.texts[self.at] not in (";", "}")
        value = self.expression() if has_value else None
        return Jump(first, self.at - 1, kind, value)

    def _branches(self) -> Branches:
        node = Branches(self.at, self.at, [], None)
        while self.take("if"):
            condition = self.expression()
            if node.arms:
                self.steps.append(condition)
            node.arms.append((condition, self._compound()))
            if not self.take("else"):
                return node
        node.otherwise = self._compound()
        return node

    def _switch(self) -> Switch:
        first = self.at
        self.at += 1
        node = Switch(first, first, self.expression(), [])
        self.attributes()
        self.expect("{")
        self._enclosing.append(_Enclosing("switch"))
        defaults: list[int] = []
        while not self.take("}"):
            start, selectors, before = self.at, [], len(defaults)
            if self.texts[start] != "default" and not self.take("case"):
                self.unexpected("`case` or `default`")
            while True:
                if self.take("default"):
                    defaults.append(self.at - 1)
                else:
                    selectors.append(self.expression())
                if not self.take(",") or self.texts[self.at] in (":", "{"):
                    break
            self.take(":")
            node.cases.append(
                Case(start, start, selectors, len(defaults) > before, self._compound())
            )
        self._enclosing.pop()
        if len(defaults) != 1:
            fix = "Remove one." if defaults else "Add `default: {}`."
            self.fail("a `switch` needs exactly one `default`", fix, [first, *defaults][-1])
        return node

    def _repeat(self) -> Repeat:
        first, kind = self.at, self.word()
        start = condition = break_if = None
        continuing: list[Statement] = []
        self.open_scope()
        if kind == "for":
            self.expect("(")
            start = None if self.texts[self.at] == ";" else self._simple()
            self.expect(";")
            condition = None if self.texts[self.at] == ";" else self.expression()
            self.expect(";")
            continuing = [] if self.texts[self.at] == ")" else [self._simple(may_declare=False)]
            self.expect(")")
        elif kind == "while":
            condition = self.expression()
        last, loop = self.at - 1, _Enclosing("loop")
        self._enclosing.append(loop)
        if kind == "loop":
            body = self.statements("continuing")
            if self.take("continuing"):
                continuing, break_if = self._continuing()
            self.expect("}", "`continuing` has to be the last thing in its loop.")
        else:
            body = self._compound()
        self._enclosing.pop()
        self.close_scope()
        return Repeat(
            first, last, start, condition, body, continuing, break_if, loop.first_continue
        )

    def _continuing(self) -> tuple[list[Statement], Expression | None]:
        self._enclosing.append(_Enclosing("continuing"))
        self.open_scope()
        body, break_if = self.statements("break if"), None
        if self.take("break"):
            self.at += 1
            break_if = self.expression()
            self.steps.append(break_if)
            self.semicolon()
        self.expect("}", "`break if` has to be the last thing in its block.")
        self.close_scope()
        self._enclosing.pop()
        return body.statements, break_if
