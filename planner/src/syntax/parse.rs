//! Parses one statement, and says what is wrong with it and where.

use datafusion::common::{DataFusionError, Result};
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use ebbtide_engine::error::{query_error, refuse};
use ebbtide_proto::QueryError;
use ebbtide_proto::query_error::Kind;

const MAX_SQL_BYTES: usize = 1 << 20;
/// How much of the offending line an error quotes, to each side of the place.
const QUOTED_CHARS: usize = 60;

pub fn statement(sql: &str) -> Result<Statement> {
    if sql.len() > MAX_SQL_BYTES {
        return Err(refuse(
            Kind::Invalid,
            format!("the statement has {} bytes, and the limit is {MAX_SQL_BYTES}", sql.len()),
        ));
    }
    let mut tokens =
        Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(ParserError::from)?;
    // DataFusion would give every `?` the same id.
    let marks =
        tokens.iter_mut().filter(|it| matches!(&it.token, Token::Placeholder(mark) if mark == "?"));
    for (mark, number) in marks.zip(1..) {
        mark.token = Token::Placeholder(format!("${number}"));
    }
    let mut statements = DFParserBuilder::new(tokens).build()?.parse_statements()?;
    match (statements.pop_front(), statements.len()) {
        (Some(statement), 0) => super::depth::check(&statement).map(|()| statement),
        (Some(_), more) => {
            Err(refuse(Kind::Invalid, format!("send one statement at a time, not {}", more + 1)))
        }
        (None, _) => Err(refuse(Kind::Invalid, "the statement is empty")),
    }
}

/// The error as a user should see it: with its line and column, and that line quoted.
pub fn explain(error: &DataFusionError, sql: &str) -> QueryError {
    let mut explained = query_error(error);
    let mut place =
        error.diagnostic().and_then(|it| it.span).map(|it| (it.start.line, it.start.column));
    if let DataFusionError::SQL(cause, _) = error.find_root() {
        // The parser says where only in its text.
        let text = match &**cause {
            ParserError::ParserError(text) | ParserError::TokenizerError(text) => text.as_str(),
            ParserError::RecursionLimitExceeded => "the statement is nested more than 50 deep",
        };
        let (what, at) = text.rsplit_once(" at Line: ").unwrap_or((text, ""));
        let at = at
            .split_once(", Column: ")
            .and_then(|(line, column)| line.parse().ok().zip(column.parse().ok()));
        let last = sql.trim_end().lines().enumerate().last().filter(|_| what.ends_with("EOF"));
        place = at
            .or(last.map(|(line, text)| (line as u64 + 1, text.chars().count() as u64 + 1)))
            .or(place);
        explained.message = format!("syntax error: {what}");
    } else if explained.message.starts_with("table '") && explained.message.ends_with("not found") {
        explained.set_kind(Kind::NotFound);
    }
    if let Some((line, column)) = place.filter(|&(line, column)| line > 0 && column > 0) {
        let (before, text) =
            (column as usize - 1, sql.lines().nth(line as usize - 1).unwrap_or_default());
        let hidden = before.saturating_sub(QUOTED_CHARS);
        let quoted = text
            .chars()
            .skip(hidden)
            .take(2 * QUOTED_CHARS)
            .map(|it| if it.is_control() { ' ' } else { it });
        let (quoted, indent) = (quoted.collect::<String>(), " ".repeat(before - hidden));
        explained.message =
            format!("line {line}, column {column}: {}\n  {quoted}\n  {indent}^", explained.message);
    }
    explained
}
