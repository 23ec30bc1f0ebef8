//! Flight's session actions, and their messages, which arrow-flight lacks.

use std::collections::BTreeMap;

use prost::{Message, Oneof};

use crate::catalog::CATALOG;
use crate::session::{Session, Setting};
use crate::sql::Compiler;
use crate::warehouse::PUBLIC;

const INVALID_NAME: i32 = 1;
const INVALID_VALUE: i32 = 2;
const CLOSED: i32 = 1;

/// Both `SetSessionOptionsRequest` and `GetSessionOptionsResult`.
#[derive(Message)]
pub struct Options {
    #[prost(btree_map = "string, message", tag = "1")]
    options: BTreeMap<String, OptionValue>,
}

/// `SessionOptionValue`. One without a value resets its option.
#[derive(Clone, PartialEq, Message)]
struct OptionValue {
    #[prost(oneof = "Value", tags = "1, 2, 3, 4, 5")]
    value: Option<Value>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Value {
    #[prost(string, tag = "1")]
    Text(String),
    #[prost(bool, tag = "2")]
    Flag(bool),
    #[prost(sfixed64, tag = "3")]
    Integer(i64),
    #[prost(double, tag = "4")]
    Float(f64),
    #[prost(message, tag = "5")]
    List(Texts),
}

#[derive(Clone, PartialEq, Message)]
struct Texts {
    #[prost(string, repeated, tag = "1")]
    values: Vec<String>,
}

/// `SetSessionOptionsResult`.
#[derive(Message)]
pub struct Refused {
    #[prost(btree_map = "string, message", tag = "1")]
    errors: BTreeMap<String, Outcome>,
}

/// Both an option's error and `CloseSessionResult`.
#[derive(Clone, PartialEq, Message)]
pub struct Outcome {
    #[prost(int32, tag = "1")]
    code: i32,
}

impl Value {
    fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Flag(flag) => flag.to_string(),
            Self::Integer(number) => number.to_string(),
            Self::Float(number) => number.to_string(),
            Self::List(list) => list.values.join(","),
        }
    }
}

pub async fn set(compiler: &Compiler, session: &Session, request: Options) -> Refused {
    let mut errors = BTreeMap::new();
    for (name, OptionValue { value }) in request.options {
        let value = value.map(Value::into_text);
        if compiler.set(session, &name, value.as_deref()).await.is_err() {
            let code = if Setting::named(&name).is_ok() { INVALID_VALUE } else { INVALID_NAME };
            errors.insert(name, Outcome { code });
        }
    }
    Refused { errors }
}

pub fn get(session: &Session) -> Options {
    let settings = session.settings();
    // What has been set comes later, and so replaces these.
    let all = [("catalog", CATALOG), ("schema", PUBLIC)].into_iter().chain(settings.iter());
    let option = |text: &str| OptionValue { value: Some(Value::Text(text.into())) };
    Options { options: all.map(|(name, text)| (name.into(), option(text))).collect() }
}

pub fn close(session: &Session) -> Outcome {
    session.close();
    Outcome { code: CLOSED }
}
