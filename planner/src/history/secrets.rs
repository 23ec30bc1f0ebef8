//! Keeps keys out of the history. No statement takes one, but people write them as other engines do.

use ebbtide_engine::table::may_hold_secret;

const KEY_NAMES: [&str; 6] = ["secret", "_key", ".key", "token", "password", "credential"];

/// The part of a text before a key may start, if one may. It need not parse, so this goes by words.
pub fn before_secret(text: &str) -> Option<&str> {
    let (mut start, mut last, mut may_name_key) = (0, String::new(), false);
    for word in text.split_inclusive(|it: char| it.is_whitespace() || "'\"(".contains(it)) {
        let lower = word.trim_end().to_ascii_lowercase();
        may_name_key |= matches!(
            (&*last, &*lower),
            (_, "options(" | "credentials(" | "credentials=(")
                | ("options" | "credentials", "(" | "=")
                | ("create" | "replace" | "persistent" | "temporary", "secret" | "secret(")
        );
        let is_set = matches!(last.rsplit([';', '/']).next(), Some("set" | "session" | "global"));
        let names_key = (may_name_key || is_set) && KEY_NAMES.iter().any(|it| lower.contains(it));
        if names_key || may_hold_secret(word) {
            return Some(&text[..start]);
        }
        start += word.len();
        last = if lower.is_empty() { last } else { lower };
    }
    None
}
