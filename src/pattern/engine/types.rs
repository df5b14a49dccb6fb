//! Type annotations as data, read before they are stripped. `prelude/shapes.js` evaluates them.

use std::collections::BTreeMap;

use oxc::ast::ast::{
    Expression, TSEnumDeclaration, TSInterfaceDeclaration, TSLiteral, TSMappedType,
    TSMappedTypeModifierOperator, TSSignature, TSTupleElement, TSType, TSTypeAliasDeclaration,
    TSTypeAnnotation, TSTypeName, TSTypeOperatorOperator, TSTypeParameterDeclaration,
    TSTypeParameterInstantiation, UnaryOperator,
};
use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Type {
    /// Also every type that takes a type checker to evaluate.
    Any,
    Never,
    Undefined,
    Function,
    Primitive {
        name: &'static str,
    },
    Literal {
        value: Value,
    },
    Array {
        item: Box<Type>,
    },
    Tuple {
        items: Vec<Member>,
    },
    Object {
        fields: Vec<(String, Member)>,
        rest: Option<Box<Type>>,
    },
    Union {
        of: Vec<Type>,
    },
    Intersection {
        of: Vec<Type>,
    },
    Enum {
        members: BTreeMap<String, Type>,
    },
    Name {
        path: Vec<String>,
        args: Vec<Type>,
    },
    Typeof {
        path: Vec<String>,
    },
    Keyof {
        of: Box<Type>,
    },
    Index {
        of: Box<Type>,
        key: Box<Type>,
    },
    Mapped {
        key: String,
        over: Box<Type>,
        value: Box<Type>,
        optional: Option<bool>,
    },
}

#[derive(Debug, Clone, Serialize)]
pub struct Member {
    r#type: Type,
    optional: bool,
}

#[derive(Debug, Serialize)]
pub struct Declaration {
    /// Each parameter's name and default.
    parameters: Vec<(String, Type)>,
    body: Type,
}

impl Declaration {
    fn new(parameters: Option<&TSTypeParameterDeclaration<'_>>, body: Type) -> Self {
        let parameters = parameters.iter().flat_map(|list| &list.params).map(|each| {
            let default = each.default.as_ref().map_or(Type::Any, lower);
            (each.name.name.to_string(), default)
        });
        let parameters = parameters.collect();
        Self { parameters, body }
    }

    pub fn alias(alias: &TSTypeAliasDeclaration<'_>) -> Self {
        let body = lower(&alias.type_annotation);
        Self::new(alias.type_parameters.as_deref(), body)
    }

    pub fn interface(interface: &TSInterfaceDeclaration<'_>) -> Self {
        let bases = (interface.extends.iter())
            .map(|base| name(&base.type_name, base.type_arguments.as_deref()));
        let of = bases.chain([object(&interface.body.body)]).collect();
        let body = Type::Intersection { of };
        Self::new(interface.type_parameters.as_deref(), body)
    }

    pub fn enumeration(declaration: &TSEnumDeclaration<'_>) -> Self {
        let mut next = Some(0.0);
        let members = declaration.body.members.iter().map(|member| {
            let value = match &member.initializer {
                Some(initializer) => constant(initializer),
                None => next.map(Value::from),
            };
            next = value.as_ref().and_then(Value::as_f64).map(|it| it + 1.0);
            (member.id.static_name().to_string(), literal(value))
        });
        let members = members.collect();
        Self::new(None, Type::Enum { members })
    }

    /// Declaring an interface again adds to it.
    pub fn merge(&mut self, later: Self) {
        let earlier = std::mem::replace(&mut self.body, Type::Any);
        let of = vec![earlier, later.body];
        self.body = Type::Intersection { of };
    }
}

pub fn annotation(annotation: Option<&TSTypeAnnotation<'_>>) -> Type {
    annotation.map_or(Type::Any, |it| lower(&it.type_annotation))
}

pub fn lower(syntax: &TSType<'_>) -> Type {
    let boxed = |syntax| Box::new(lower(syntax));
    match syntax {
        TSType::TSStringKeyword(_) | TSType::TSTemplateLiteralType(_) => primitive("string"),
        TSType::TSNumberKeyword(_) => primitive("number"),
        TSType::TSBooleanKeyword(_) => primitive("boolean"),
        TSType::TSObjectKeyword(_) => primitive("object"),
        TSType::TSNullKeyword(_) => literal(Some(Value::Null)),
        TSType::TSNeverKeyword(_) => Type::Never,
        TSType::TSUndefinedKeyword(_) | TSType::TSVoidKeyword(_) => Type::Undefined,
        TSType::TSFunctionType(_) => Type::Function,
        TSType::TSLiteralType(it) => literal(literal_value(&it.literal)),
        TSType::TSParenthesizedType(it) => lower(&it.type_annotation),
        TSType::TSArrayType(it) => Type::Array {
            item: boxed(&it.element_type),
        },
        TSType::TSTupleType(it) => match it.element_types.iter().map(tuple_item).collect() {
            Some(items) => Type::Tuple { items },
            None => Type::Array {
                item: Box::new(Type::Any),
            },
        },
        TSType::TSTypeLiteral(it) => object(&it.members),
        TSType::TSUnionType(it) => Type::Union {
            of: it.types.iter().map(lower).collect(),
        },
        TSType::TSIntersectionType(it) => Type::Intersection {
            of: it.types.iter().map(lower).collect(),
        },
        TSType::TSTypeReference(it) => name(&it.type_name, it.type_arguments.as_deref()),
        TSType::TSTypeQuery(it) => match it.expr_name.as_ts_type_name() {
            Some(name) => Type::Typeof { path: path(name) },
            None => Type::Any,
        },
        TSType::TSTypeOperatorType(it) if it.operator == TSTypeOperatorOperator::Keyof => {
            Type::Keyof {
                of: boxed(&it.type_annotation),
            }
        }
        TSType::TSTypeOperatorType(it) => lower(&it.type_annotation),
        TSType::TSIndexedAccessType(it) => Type::Index {
            of: boxed(&it.object_type),
            key: boxed(&it.index_type),
        },
        TSType::TSMappedType(it) if it.name_type.is_none() => mapped(it),
        _ => Type::Any,
    }
}

fn primitive(name: &'static str) -> Type {
    Type::Primitive { name }
}

fn literal(value: Option<Value>) -> Type {
    value.map_or(Type::Any, |value| Type::Literal { value })
}

fn literal_value(literal: &TSLiteral<'_>) -> Option<Value> {
    match literal {
        TSLiteral::BooleanLiteral(it) => Some(it.value.into()),
        TSLiteral::NumericLiteral(it) => Some(it.value.into()),
        TSLiteral::StringLiteral(it) => Some(it.value.as_str().into()),
        TSLiteral::TemplateLiteral(it) => Some(it.single_quasi()?.as_str().into()),
        TSLiteral::UnaryExpression(it) => negated(it.operator, &it.argument),
        TSLiteral::BigIntLiteral(_) => None,
    }
}

fn constant(expression: &Expression<'_>) -> Option<Value> {
    match expression {
        Expression::NumericLiteral(it) => Some(it.value.into()),
        Expression::StringLiteral(it) => Some(it.value.as_str().into()),
        Expression::UnaryExpression(it) => negated(it.operator, &it.argument),
        _ => None,
    }
}

fn negated(operator: UnaryOperator, argument: &Expression<'_>) -> Option<Value> {
    let number = constant(argument)?.as_f64()?;
    (operator == UnaryOperator::UnaryNegation).then(|| (-number).into())
}

/// `None` for a rest element.
fn tuple_item(element: &TSTupleElement<'_>) -> Option<Member> {
    let member = |syntax, optional| Member {
        r#type: lower(syntax),
        optional,
    };
    match element {
        TSTupleElement::TSOptionalType(it) => Some(member(&it.type_annotation, true)),
        TSTupleElement::TSNamedTupleMember(it) => {
            Some(member(it.element_type.as_ts_type()?, it.optional))
        }
        other => Some(member(other.as_ts_type()?, false)),
    }
}

fn object(signatures: &[TSSignature<'_>]) -> Type {
    let mut fields = Vec::new();
    let mut rest = None;
    for signature in signatures {
        match signature {
            TSSignature::TSPropertySignature(property) => {
                let key = match property.key.as_expression() {
                    Some(key) if key.is_specific_id("NAME") => Some("$NAME".into()),
                    Some(key) if key.is_specific_id("UI") => Some("$UI".into()),
                    _ => property.key.static_name(),
                };
                let member = Member {
                    r#type: annotation(property.type_annotation.as_deref()),
                    optional: property.optional,
                };
                fields.extend(key.map(|key| (key.into_owned(), member)));
            }
            TSSignature::TSIndexSignature(index) => {
                rest = Some(Box::new(annotation(Some(&index.type_annotation))));
            }
            _ => {}
        }
    }
    Type::Object { fields, rest }
}

fn mapped(syntax: &TSMappedType<'_>) -> Type {
    Type::Mapped {
        key: syntax.key.name.to_string(),
        over: Box::new(lower(&syntax.constraint)),
        value: Box::new(syntax.type_annotation.as_ref().map_or(Type::Any, lower)),
        optional: (syntax.optional).map(|it| it != TSMappedTypeModifierOperator::Minus),
    }
}

fn name(name: &TSTypeName<'_>, args: Option<&TSTypeParameterInstantiation<'_>>) -> Type {
    let args = args.iter().flat_map(|list| &list.params).map(lower);
    Type::Name {
        path: path(name),
        args: args.collect(),
    }
}

fn path(name: &TSTypeName<'_>) -> Vec<String> {
    match name {
        TSTypeName::IdentifierReference(it) => vec![it.name.to_string()],
        TSTypeName::QualifiedName(it) => {
            let mut path = path(&it.left);
            path.push(it.right.name.to_string());
            path
        }
        TSTypeName::ThisExpression(_) => vec!["this".to_owned()],
    }
}
