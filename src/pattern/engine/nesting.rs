//! The limit on how deeply a source nests. Every later pass recurses as deep as the source does.

use oxc::ast::AstKind;
use oxc::ast::ast::{BindingPattern, Expression, JSXChild, Program, Statement, TSType};
use oxc::ast_visit::{Visit, walk};
use oxc::span::GetSpan;

use super::problem::Problem;

const MAX_DEPTH: usize = 500;

pub fn message() -> String {
    format!("the source nests more than {MAX_DEPTH} levels deep")
}

pub fn check(program: &Program<'_>) -> Result<(), Problem> {
    let mut gauge = Gauge::default();
    gauge.visit_program(program);
    gauge
        .too_deep_at
        .map_or(Ok(()), |offset| Err(Problem::at(offset, message())))
}

#[derive(Default)]
struct Gauge {
    depth: usize,
    too_deep_at: Option<u32>,
}

impl Gauge {
    fn descend(&mut self, walk: impl FnOnce(&mut Self)) {
        if self.too_deep_at.is_none() {
            walk(self);
        }
    }
}

impl<'a> Visit<'a> for Gauge {
    fn enter_node(&mut self, kind: AstKind<'a>) {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            self.too_deep_at.get_or_insert(kind.span().start);
        }
    }

    fn leave_node(&mut self, _: AstKind<'a>) {
        self.depth -= 1;
    }

    fn visit_statement(&mut self, it: &Statement<'a>) {
        self.descend(|gauge| walk::walk_statement(gauge, it));
    }

    fn visit_expression(&mut self, it: &Expression<'a>) {
        self.descend(|gauge| walk::walk_expression(gauge, it));
    }

    fn visit_binding_pattern(&mut self, it: &BindingPattern<'a>) {
        self.descend(|gauge| walk::walk_binding_pattern(gauge, it));
    }

    fn visit_ts_type(&mut self, it: &TSType<'a>) {
        self.descend(|gauge| walk::walk_ts_type(gauge, it));
    }

    fn visit_jsx_child(&mut self, it: &JSXChild<'a>) {
        self.descend(|gauge| walk::walk_jsx_child(gauge, it));
    }
}
