//! Inserts calls that make a pattern's body, evaluated eagerly, mean what it does reactively.
//! Insertions add no line breaks, so line numbers stay true.

use oxc::ast::ast::{
    ArrowFunctionExpression, BinaryExpression, CallExpression, ChainExpression,
    ConditionalExpression, Expression, Function, IfStatement, ImportExpression, JSXSpreadAttribute,
    LogicalExpression, LogicalOperator, NewExpression, Program, SpreadElement,
    StaticMemberExpression, SwitchStatement, UnaryExpression, UnaryOperator,
};
use oxc::ast_visit::{Visit, walk};
use oxc::semantic::ScopeFlags;
use oxc::span::{GetSpan, Span};

use super::library::{self, Bindings};
use super::problem::Problem;

/// The global through which rewritten code reaches the prelude.
pub const HOOKS: &str = "__flowlock";

/// A byte offset, and the text to put there.
pub type Insertion = (u32, String);

/// The source with `insertions` and this pass's own. Fails on what patterns cannot have.
pub fn rewrite(
    program: &Program<'_>,
    library: &Bindings<'_>,
    insertions: Vec<Insertion>,
) -> Result<String, Problem> {
    let mut pass = Pass {
        library,
        insertions,
        place: Place::default(),
        problem: library.problem.clone(),
    };
    pass.visit_program(program);
    match pass.problem {
        Some(problem) => Err(problem),
        None => Ok(splice(program.source_text, pass.insertions)),
    }
}

fn splice(source: &str, mut insertions: Vec<Insertion>) -> String {
    insertions.sort_by_key(|(offset, _)| *offset);
    let mut spliced = String::with_capacity(source.len());
    let mut copied = 0;
    for (offset, text) in insertions {
        spliced.push_str(&source[copied..offset as usize]);
        spliced.push_str(&text);
        copied = offset as usize;
    }
    spliced + &source[copied..]
}

#[derive(Clone, Copy, Default)]
struct Place {
    /// In a callback that Common Fabric runs as plain JavaScript.
    in_computation: bool,
    /// In a function without `await` or `yield`, whose expressions can move into a closure.
    in_plain_function: bool,
    /// Where a call around the object of a member access would change how the rest is read.
    in_chain: bool,
}

struct Pass<'p> {
    library: &'p Bindings<'p>,
    insertions: Vec<Insertion>,
    place: Place,
    problem: Option<Problem>,
}

impl Pass<'_> {
    /// Must be called before the expression is visited, so that outer calls open first.
    fn wrap(&mut self, span: Span, hook: &str, lead: &str) {
        let opening = format!(" {HOOKS}.{hook}({lead}(");
        self.insertions.push((span.start, opening));
        self.insertions.push((span.end, "))".to_owned()));
    }

    /// A cell is an object: it would always be true, equal no value and have no keys.
    fn by_value(&mut self, operand: &Expression<'_>, hook: &str) {
        let may_be_a_cell = match operand.get_inner_expression() {
            Expression::CallExpression(call) => call.callee_name() == Some("key"),
            Expression::Identifier(_)
            | Expression::ChainExpression(_)
            | Expression::LogicalExpression(_) => true,
            other => other.is_member_expression(),
        };
        if may_be_a_cell && !self.place.in_computation {
            self.wrap(operand.span(), hook, "");
        }
    }

    fn within(&mut self, change: impl FnOnce(&mut Place), walk: impl FnOnce(&mut Self)) {
        let outer = self.place;
        change(&mut self.place);
        walk(self);
        self.place = outer;
    }

    fn within_function(&mut self, is_plain: bool, walk: impl FnOnce(&mut Self)) {
        let enter = |place: &mut Place| {
            place.in_plain_function = is_plain;
            place.in_chain = false;
        };
        self.within(enter, walk);
    }
}

impl<'a> Visit<'a> for Pass<'_> {
    fn visit_function(&mut self, it: &Function<'a>, flags: ScopeFlags) {
        let is_plain = !it.r#async && !it.generator;
        self.within_function(is_plain, |pass| walk::walk_function(pass, it, flags));
    }

    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        self.within_function(!it.r#async, |pass| {
            walk::walk_arrow_function_expression(pass, it);
        });
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        // Every derived value has these two methods of a cell.
        if let Expression::StaticMemberExpression(method) = &it.callee
            && matches!(method.property.name.as_str(), "key" | "for")
            && !self.place.in_chain
            && !method.object.is_super()
        {
            self.wrap(method.object.span(), "reference", "");
        }
        let callee = self.library.export(&it.callee);
        // The branch not taken may read from a value that is not there.
        if callee == Some("ifElse") && self.place.in_plain_function {
            for branch in it.arguments.iter().skip(1).filter(|it| !it.is_spread()) {
                self.wrap(branch.span(), "branch", "() => ");
            }
        }
        let enter = |place: &mut Place| match callee {
            Some("computed" | "lift" | "handler" | "action") => place.in_computation = true,
            Some("pattern") => place.in_computation = false,
            _ => {}
        };
        self.within(enter, |pass| walk::walk_call_expression(pass, it));
    }

    fn visit_conditional_expression(&mut self, it: &ConditionalExpression<'a>) {
        self.by_value(&it.test, "test");
        walk::walk_conditional_expression(self, it);
    }

    fn visit_logical_expression(&mut self, it: &LogicalExpression<'a>) {
        match it.operator {
            LogicalOperator::Coalesce => self.by_value(&it.left, "present"),
            _ => self.by_value(&it.left, "test"),
        }
        walk::walk_logical_expression(self, it);
    }

    fn visit_binary_expression(&mut self, it: &BinaryExpression<'a>) {
        // The other operators make primitives of their operands.
        if it.operator.is_equality() {
            self.by_value(&it.left, "operand");
            self.by_value(&it.right, "operand");
        }
        walk::walk_binary_expression(self, it);
    }

    fn visit_if_statement(&mut self, it: &IfStatement<'a>) {
        self.by_value(&it.test, "test");
        walk::walk_if_statement(self, it);
    }

    fn visit_switch_statement(&mut self, it: &SwitchStatement<'a>) {
        self.by_value(&it.discriminant, "operand");
        walk::walk_switch_statement(self, it);
    }

    fn visit_spread_element(&mut self, it: &SpreadElement<'a>) {
        self.by_value(&it.argument, "operand");
        walk::walk_spread_element(self, it);
    }

    fn visit_jsx_spread_attribute(&mut self, it: &JSXSpreadAttribute<'a>) {
        self.by_value(&it.argument, "operand");
        walk::walk_jsx_spread_attribute(self, it);
    }

    fn visit_unary_expression(&mut self, it: &UnaryExpression<'a>) {
        // `typeof` of a name that is not declared must not throw.
        let is_global = (it.argument.get_identifier_reference())
            .is_some_and(|name| self.library.symbol(name).is_none());
        match it.operator {
            UnaryOperator::LogicalNot => self.by_value(&it.argument, "test"),
            UnaryOperator::Typeof if !is_global => self.by_value(&it.argument, "operand"),
            _ => {}
        }
        walk::walk_unary_expression(self, it);
    }

    fn visit_static_member_expression(&mut self, it: &StaticMemberExpression<'a>) {
        if self.library.is_namespace(&it.object) {
            let missing = library::missing(&it.property.name, it.property.span.start);
            self.problem = self.problem.take().or(missing);
        }
        if !self.place.in_computation && !self.place.in_chain && may_be_absent(&it.object) {
            self.wrap(it.object.span(), "path", "");
        }
        walk::walk_static_member_expression(self, it);
    }

    fn visit_chain_expression(&mut self, it: &ChainExpression<'a>) {
        let enter = |place: &mut Place| place.in_chain = true;
        self.within(enter, |pass| walk::walk_chain_expression(pass, it));
    }

    fn visit_new_expression(&mut self, it: &NewExpression<'a>) {
        let enter = |place: &mut Place| place.in_chain = true;
        self.within(enter, |pass| walk::walk_new_expression(pass, it));
    }

    fn visit_import_expression(&mut self, it: &ImportExpression<'a>) {
        let problem = Problem::at(it.span.start, "`import()` is not available");
        self.problem.get_or_insert(problem);
    }
}

/// Whether the expression passes through `list[i]` or `value!`, which a type checker takes on
/// trust. In a pattern's body a path through nothing leads to nothing, and does not throw.
fn may_be_absent(expression: &Expression<'_>) -> bool {
    match expression {
        Expression::ComputedMemberExpression(_) | Expression::TSNonNullExpression(_) => true,
        Expression::StaticMemberExpression(member) => may_be_absent(&member.object),
        _ => false,
    }
}
