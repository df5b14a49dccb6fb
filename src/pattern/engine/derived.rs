//! Finds the constants that hold a computation's result. Common Fabric lets a computation fail
//! without harm while nothing needs it, as when it reads a selection that is shown only if made.

use std::collections::HashSet;

use oxc::ast::ast::{Expression, Program, VariableDeclaration};
use oxc::ast_visit::{Visit, walk};
use oxc::semantic::SymbolId;

use super::library::Bindings;

/// One that is never mentioned is left out: it is there for its effects, so its failure counts.
pub fn constants(program: &Program<'_>, library: &Bindings<'_>) -> HashSet<SymbolId> {
    let mut pass = Pass {
        library,
        computed: HashSet::new(),
        lifts: HashSet::new(),
        calls: Vec::new(),
    };
    pass.visit_program(program);
    let lifted = (pass.calls.iter()).filter(|(_, callee)| pass.lifts.contains(callee));
    pass.computed.extend(lifted.map(|(constant, _)| constant));
    pass.computed.retain(|constant| library.is_used(*constant));
    pass.computed
}

struct Pass<'p> {
    library: &'p Bindings<'p>,
    computed: HashSet<SymbolId>,
    lifts: HashSet<SymbolId>,
    /// Each other constant that holds the result of a call, with the function called.
    calls: Vec<(SymbolId, SymbolId)>,
}

impl Pass<'_> {
    fn note(&mut self, constant: SymbolId, callee: &Expression<'_>) {
        match self.library.export(callee) {
            Some("computed") => _ = self.computed.insert(constant),
            Some("lift") => _ = self.lifts.insert(constant),
            _ => {
                let name = callee.get_identifier_reference();
                let callee = name.and_then(|name| self.library.symbol(name));
                self.calls.extend(callee.map(|callee| (constant, callee)));
            }
        }
    }
}

impl<'a> Visit<'a> for Pass<'_> {
    fn visit_variable_declaration(&mut self, it: &VariableDeclaration<'a>) {
        for declarator in it.declarations.iter().filter(|_| it.kind.is_const()) {
            if let Some(name) = declarator.id.get_binding_identifier()
                && let Some(value) = &declarator.init
                && let Expression::CallExpression(call) = value.get_inner_expression()
            {
                self.note(name.symbol_id(), &call.callee);
            }
        }
        walk::walk_variable_declaration(self, it);
    }
}
