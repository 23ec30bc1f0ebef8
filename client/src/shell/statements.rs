//! Cuts text into statements at the semicolons that are outside quotes and comments.

use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer, TokenizerError};

pub(super) struct Statement {
    pub(super) sql: String,
    /// The line of the input on which it starts, from 1.
    pub(super) line: usize,
}

/// Text that is not yet a whole statement.
#[derive(Default)]
pub(super) struct Splitter {
    pending: String,
    /// How much of it is known to be whole tokens of a statement that has begun.
    settled: usize,
    lines_before: usize,
}

impl Splitter {
    /// Whether a statement, a quote or a comment has begun and not ended.
    pub(super) fn is_midway(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Adds a line, its ending included, and returns the statements that it completes.
    pub(super) fn push(&mut self, line: &str) -> Vec<Statement> {
        // Spares a long statement from being tokenized again at every line.
        let cannot_end = self.is_midway() && !line.contains(';') && !line.contains("*/");
        self.pending.push_str(line);
        if cannot_end {
            return Vec::new();
        }

        let (text, settled) =
            (std::mem::take(&mut self.pending), std::mem::take(&mut self.settled));
        let mut tokens = Vec::new();
        let tokenized = Tokenizer::new(&GenericDialect {}, &text[settled..])
            .tokenize_with_location_into_buf(&mut tokens);
        let mut offsets = Offsets::new(&text[settled..]);
        let mut statements = Vec::new();
        let (mut start, mut begun) = (0, settled > 0);
        for token in tokens {
            let end = settled + offsets.advance_to(token.span.end);
            // The tokenizer looks into a `/*! hint */` and misplaces what it finds there, so a
            // token counts only if the text agrees.
            match token.token {
                Token::SemiColon if text[start..end].ends_with(';') => {
                    statements.extend(self.take(&text[start..end - 1]));
                    (start, begun) = (end, false);
                }
                Token::Whitespace(_) if !begun && !text[start..].starts_with("/*!") => {
                    self.skip(&text[start..end]);
                    start = end;
                }
                _ => begun = true,
            }
        }

        let rest = &text[start..];
        // No later line can repair it, so let the planner explain.
        if tokenized.as_ref().is_err_and(|error| !wants_more(error))
            && rest.trim_end().ends_with(';')
        {
            statements.extend(self.take(rest));
        } else {
            self.settled = if begun && tokenized.is_ok() { rest.len() } else { 0 };
            self.pending = text;
            self.pending.drain(..start);
        }
        statements
    }

    /// Ends the input, whose last statement needs no semicolon.
    pub(super) fn finish(&mut self) -> Option<Statement> {
        let rest = std::mem::take(&mut self.pending);
        self.settled = 0;
        self.take(&rest)
    }

    /// Passes over text that is not SQL, and only counts its lines.
    pub(super) fn skip(&mut self, text: &str) {
        self.lines_before += text.matches('\n').count();
    }

    fn take(&mut self, text: &str) -> Option<Statement> {
        let line = self.lines_before + 1;
        self.skip(text);
        let sql = text.trim_end();
        (!sql.is_empty()).then(|| Statement { sql: sql.to_owned(), line })
    }
}

/// Whether the text ended inside a quote or a comment. The tokenizer says so only in words.
fn wants_more(error: &TokenizerError) -> bool {
    error.message.contains("Unterminated") || error.message.contains("EOF")
}

/// Turns the tokenizer's lines and columns, in rising order, into byte offsets.
struct Offsets<'a> {
    text: &'a str,
    offset: usize,
    location: Location,
}

impl<'a> Offsets<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, offset: 0, location: Location::new(1, 1) }
    }

    fn advance_to(&mut self, target: Location) -> usize {
        while self.location < target
            && let Some(character) = self.text[self.offset..].chars().next()
        {
            self.offset += character.len_utf8();
            self.location = match character {
                '\n' => Location::new(self.location.line + 1, 1),
                _ => Location::new(self.location.line, self.location.column + 1),
            };
        }
        self.offset
    }
}
