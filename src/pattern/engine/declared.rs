//! Collects the types that a module declares, and says how to hand them to the calls they govern.

use std::collections::{BTreeMap, HashMap};

use oxc::ast::ast::{
    Argument, CallExpression, Expression, FormalParameters, Function, Program, TSEnumDeclaration,
    TSInterfaceDeclaration, TSTypeAliasDeclaration, VariableDeclarator,
};
use oxc::ast_visit::{Visit, walk};
use oxc::semantic::{ScopeFlags, Scoping, SymbolFlags, SymbolId};
use oxc::span::GetSpan;
use serde_json::Value;

use super::library::Bindings;
use super::rewrite::{HOOKS, Insertion};
use super::types::{self, Declaration, Type};

#[derive(Default)]
pub struct Declared {
    pub declarations: BTreeMap<String, Declaration>,
    /// The input and output types of each `pattern` and `lift` call.
    pub signatures: Vec<(Type, Option<Type>)>,
    pub insertions: Vec<Insertion>,
}

pub fn collect(
    module: &str,
    program: &Program<'_>,
    scoping: &Scoping,
    library: &Bindings<'_>,
) -> Declared {
    let mut pass = Pass {
        module: Value::from(module).to_string(),
        library,
        found: Declared::default(),
        named_callbacks: Vec::new(),
        parameters: HashMap::new(),
    };
    pass.expose_variables(program, scoping);
    pass.visit_program(program);
    for (signature, callback) in pass.named_callbacks {
        if let Some(parameter) = pass.parameters.get(&callback) {
            pass.found.signatures[signature].0 = parameter.clone();
        }
    }
    pass.found
}

struct Pass<'p> {
    /// The module's name as a string literal.
    module: String,
    library: &'p Bindings<'p>,
    found: Declared,
    /// The signatures whose input type is on a function that is declared elsewhere.
    named_callbacks: Vec<(usize, SymbolId)>,
    parameters: HashMap<SymbolId, Type>,
}

impl Pass<'_> {
    /// Makes the top-level variables readable by `typeof` in a type.
    fn expose_variables(&mut self, program: &Program<'_>, scoping: &Scoping) {
        let Some(first) = program.body.first() else {
            return;
        };
        let getters: Vec<_> = (scoping.iter_bindings_in(scoping.root_scope_id()))
            .filter(|symbol| {
                let flags = scoping.symbol_flags(*symbol);
                flags.is_variable() && !flags.contains(SymbolFlags::Ambient)
            })
            .map(|symbol| format!("{0}: () => {0}", scoping.symbol_name(symbol)))
            .collect();
        let (module, getters) = (&self.module, getters.join(", "));
        let call = format!("{HOOKS}.expose({module}, {{{getters}}});");
        self.found.insertions.push((first.span().start, call));
    }

    /// Passes the call its declared types as an extra first argument.
    fn sign(&mut self, call: &CallExpression<'_>) {
        let Some(first) = call.arguments.first() else {
            return;
        };
        let index = self.found.signatures.len();
        let declared = call.type_arguments.iter().flat_map(|list| &list.params);
        let mut declared = declared.map(types::lower);
        let mut arguments = call.arguments.iter().filter_map(Argument::as_expression);
        let input = (declared.next()).or_else(|| arguments.clone().find_map(parameter_type));
        if input.is_none() {
            let name = arguments.find_map(Expression::get_identifier_reference);
            let symbol = name.and_then(|name| self.library.symbol(name));
            self.named_callbacks.extend(symbol.map(|it| (index, it)));
        }
        let signature = (input.unwrap_or(Type::Any), declared.next());
        self.found.signatures.push(signature);
        let argument = format!("{HOOKS}.signature({}, {index}), ", self.module);
        self.found.insertions.push((first.span().start, argument));
    }

    fn declare(&mut self, name: &str, declaration: Declaration) {
        self.found.declarations.insert(name.to_owned(), declaration);
    }
}

impl<'a> Visit<'a> for Pass<'_> {
    fn visit_ts_type_alias_declaration(&mut self, it: &TSTypeAliasDeclaration<'a>) {
        self.declare(&it.id.name, Declaration::alias(it));
    }

    fn visit_ts_interface_declaration(&mut self, it: &TSInterfaceDeclaration<'a>) {
        let declaration = Declaration::interface(it);
        match self.found.declarations.get_mut(it.id.name.as_str()) {
            Some(earlier) => earlier.merge(declaration),
            None => self.declare(&it.id.name, declaration),
        }
    }

    fn visit_ts_enum_declaration(&mut self, it: &TSEnumDeclaration<'a>) {
        self.declare(&it.id.name, Declaration::enumeration(it));
    }

    fn visit_variable_declarator(&mut self, it: &VariableDeclarator<'a>) {
        if let Some(name) = it.id.get_binding_identifier()
            && let Some(parameter) = it.init.as_ref().and_then(parameter_type)
        {
            self.parameters.insert(name.symbol_id(), parameter);
        }
        walk::walk_variable_declarator(self, it);
    }

    fn visit_function(&mut self, it: &Function<'a>, flags: ScopeFlags) {
        if let Some(name) = &it.id {
            let parameter = first_parameter(&it.params);
            self.parameters.insert(name.symbol_id(), parameter);
        }
        walk::walk_function(self, it, flags);
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        if let Some("pattern" | "lift") = self.library.export(&it.callee) {
            self.sign(it);
        }
        walk::walk_call_expression(self, it);
    }
}

fn parameter_type(function: &Expression<'_>) -> Option<Type> {
    match function.get_inner_expression() {
        Expression::ArrowFunctionExpression(it) => Some(first_parameter(&it.params)),
        Expression::FunctionExpression(it) => Some(first_parameter(&it.params)),
        _ => None,
    }
}

fn first_parameter(parameters: &FormalParameters<'_>) -> Type {
    let first = parameters.items.first();
    let declared = types::annotation(first.and_then(|it| it.type_annotation.as_deref()));
    if first.is_some_and(|it| it.optional || it.initializer.is_some()) {
        let of = vec![declared, Type::Undefined];
        return Type::Union { of };
    }
    declared
}
