//! One call of a provider's tool, which can be shown before it is made.

use std::fmt;

use anyhow::Context;
use serde_json::Value;

use ebbtide_local::tool;

pub(super) struct Call {
    pub program: &'static str,
    args: Vec<String>,
}

impl Call {
    pub fn new(program: &'static str, words: &[&str]) -> Self {
        Self { program, args: words.iter().map(|word| (*word).to_owned()).collect() }
    }

    pub fn with(mut self, flag: &str, value: &str) -> Self {
        self.args.extend([flag.to_owned(), value.to_owned()]);
        self
    }

    /// What was given for a flag.
    pub fn value(&self, flag: &str) -> Option<&str> {
        self.args.iter().skip_while(|arg| *arg != flag).nth(1).map(String::as_str)
    }

    pub async fn run(&self) -> anyhow::Result<String> {
        tool::run(tool::command(self.program).args(&self.args), "").await
    }

    pub async fn json(&self) -> anyhow::Result<Value> {
        serde_json::from_str(&self.run().await?)
            .with_context(|| format!("`{}` did not answer in JSON", self.program))
    }
}

/// As one would type it.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.program)?;
        self.args.iter().try_for_each(|arg| match shlex::try_quote(arg) {
            Ok(quoted) => write!(f, " {quoted}"),
            Err(_) => write!(f, " {arg:?}"),
        })
    }
}
