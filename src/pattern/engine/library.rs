//! What a pattern may import from `commonfabric`, and which of its bindings name what.

use std::collections::HashMap;

use oxc::ast::ast::{Expression, IdentifierReference};
use oxc::semantic::{Scoping, SymbolId};
use oxc::syntax::module_record::{ExportImportName, ImportImportName, ModuleRecord};

use super::problem::Problem;

/// The module's name once resolved, whichever way it was spelt.
pub const NAME: &str = "commonfabric";

const EXPORTS: [&str; 14] = [
    "pattern", "computed", "lift", "str", "ifElse", "cell", "Cell", "Writable", "handler",
    "action", "Stream", "NAME", "UI", "h",
];

pub fn is_specifier(specifier: &str) -> bool {
    matches!(specifier, NAME | "commontools")
}

/// The compile error for using `name`, if the library lacks it.
pub fn missing(name: &str, offset: u32) -> Option<Problem> {
    (!EXPORTS.contains(&name)).then(|| {
        let known = EXPORTS.join(", ");
        let message = format!("`{name}` is not available from `{NAME}` (it has {known})");
        Problem::at(offset, message)
    })
}

/// A module's imports from the library.
pub struct Bindings<'s> {
    scoping: &'s Scoping,
    named: HashMap<SymbolId, String>,
    namespaces: Vec<SymbolId>,
    /// The first import or re-export of a value that the library lacks.
    pub problem: Option<Problem>,
}

impl<'s> Bindings<'s> {
    pub fn new(record: &ModuleRecord<'_>, scoping: &'s Scoping) -> Self {
        let mut bindings = Self {
            scoping,
            named: HashMap::new(),
            namespaces: Vec::new(),
            problem: None,
        };
        for entry in &record.import_entries {
            if entry.is_type || !is_specifier(&entry.module_request.name) {
                continue;
            }
            let Some(symbol) = scoping.get_root_binding(entry.local_name.name.into()) else {
                continue;
            };
            let name = match &entry.import_name {
                ImportImportName::Name(imported) => imported.name.as_str(),
                ImportImportName::Default(_) => "default",
                ImportImportName::NamespaceObject => {
                    bindings.namespaces.push(symbol);
                    continue;
                }
            };
            let mut uses = scoping.get_resolved_references(symbol);
            let used_as_value = uses.any(|usage| usage.is_value() && !usage.is_type());
            if used_as_value || !looks_like_a_type(name) {
                bindings.require(name, entry.local_name.span.start);
            }
            bindings.named.insert(symbol, name.to_owned());
        }
        for entry in &record.indirect_export_entries {
            let from_library = (entry.module_request.iter()).any(|from| is_specifier(&from.name));
            if let ExportImportName::Name(imported) = &entry.import_name
                && from_library
                && !entry.is_type
            {
                bindings.require(&imported.name, imported.span.start);
            }
        }
        bindings
    }

    fn require(&mut self, name: &str, offset: u32) {
        self.problem = self.problem.take().or_else(|| missing(name, offset));
    }

    pub fn symbol(&self, identifier: &IdentifierReference<'_>) -> Option<SymbolId> {
        let reference = identifier.reference_id.get()?;
        self.scoping.get_reference(reference).symbol_id()
    }

    pub fn is_used(&self, symbol: SymbolId) -> bool {
        !self.scoping.get_resolved_reference_ids(symbol).is_empty()
    }

    /// The library export that `expression` stands for, as in `lift` or `cf.lift`.
    pub fn export<'e>(&'e self, expression: &'e Expression<'_>) -> Option<&'e str> {
        match expression.get_inner_expression() {
            Expression::Identifier(name) => self.named.get(&self.symbol(name)?).map(String::as_str),
            Expression::StaticMemberExpression(member) => self
                .is_namespace(&member.object)
                .then(|| member.property.name.as_str()),
            _ => None,
        }
    }

    pub fn is_namespace(&self, expression: &Expression<'_>) -> bool {
        let symbol = (expression.get_identifier_reference()).and_then(|name| self.symbol(name));
        symbol.is_some_and(|symbol| self.namespaces.contains(&symbol))
    }
}

/// Types such as `Default` and `VNode` are often imported without the `type` keyword.
pub fn looks_like_a_type(name: &str) -> bool {
    name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase)
}
