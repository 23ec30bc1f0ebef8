//! `SET`, `RESET`, `USE` and `SHOW`, in the spellings that tools send.

use datafusion::common::Result;
use datafusion::sql::parser::{ResetStatement, Statement};
use datafusion::sql::sqlparser::ast::{self, ContextModifier, Expr, Ident, ObjectName, Set, Use};
use ebbtide_engine::error::refuse;
use ebbtide_proto::query_error::Kind;
use itertools::Itertools;

use super::Compiler;
use crate::catalog::CATALOG;
use crate::session::{Session, Setting};

impl Compiler {
    /// Changes a session. A catalog or a schema must exist.
    pub async fn set(&self, session: &Session, name: &str, value: Option<&str>) -> Result<()> {
        if let (Ok(setting), Some(value)) = (Setting::named(name), value) {
            if setting == Setting::CATALOG && value != CATALOG {
                let message = format!("catalog '{value}' not found: the only one is '{CATALOG}'");
                return Err(refuse(Kind::NotFound, message));
            }
            if setting == Setting::SCHEMA {
                let catalog = self.catalog(session).await?.catalog(CATALOG);
                if catalog.and_then(|catalog| catalog.schema(value)).is_none() {
                    return Err(refuse(Kind::NotFound, format!("schema '{value}' not found")));
                }
            }
        }
        session.set(name, value)
    }
}

/// Rewrites a statement about the session into the one form of it that DataFusion plans.
pub fn normalize(statement: &mut Statement) {
    if let Statement::Statement(inner) = statement
        && let Some(normal) = normal_form(inner)
    {
        *statement = normal;
    }
}

fn normal_form(statement: &ast::Statement) -> Option<Statement> {
    match statement {
        ast::Statement::Set(Set::SetTimeZone { local: false, value }) => {
            Some(assignment(name_of(Setting::TIME_ZONE), value))
        }
        ast::Statement::Set(Set::SingleAssignment {
            scope: None | Some(ContextModifier::Session),
            hivevar: false,
            variable,
            values,
        }) => Some(assignment(variable.clone(), values.iter().exactly_one().ok()?)),
        ast::Statement::Use(Use::Object(name)) => {
            let parts: Vec<_> = name.0.iter().filter_map(|part| part.as_ident()).collect();
            let is_catalog = |name: &Ident| name.value.eq_ignore_ascii_case(CATALOG);
            let (setting, value) = match parts[..] {
                [catalog] if is_catalog(catalog) => (Setting::CATALOG, catalog),
                [schema] => (Setting::SCHEMA, schema),
                [catalog, schema] if is_catalog(catalog) => (Setting::SCHEMA, schema),
                [unknown, _] => (Setting::CATALOG, unknown),
                _ => return None,
            };
            Some(assignment(name_of(setting), &Expr::Identifier(value.clone())))
        }
        ast::Statement::ShowVariable { variable } => {
            let setting = Setting::named(&variable.iter().map(|it| &it.value).join(".")).ok()?;
            let show = ast::Statement::ShowVariable { variable: words(setting) };
            Some(Statement::Statement(Box::new(show)))
        }
        _ => None,
    }
}

fn assignment(variable: ObjectName, value: &Expr) -> Statement {
    if let Expr::Identifier(Ident { value, quote_style: None, .. }) = value
        && value.eq_ignore_ascii_case("default")
    {
        return Statement::Reset(ResetStatement::Variable(variable));
    }
    let set = Set::SingleAssignment {
        scope: None,
        hivevar: false,
        variable,
        values: vec![value.clone()],
    };
    Statement::Statement(Box::new(ast::Statement::Set(set)))
}

fn name_of(setting: Setting) -> ObjectName {
    words(setting).into()
}

fn words(setting: Setting) -> Vec<Ident> {
    setting.key.split('.').map(Ident::new).collect()
}
