//! Functions that run on the host, and that the code calls by name.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::limits::within;
use crate::{Error, Setting, text::quoted};

const MAX_FUNCTIONS: usize = 256;
const MAX_NAME_BYTES: usize = 64;
const LONGEST_WAIT_S: u64 = 86_400;
/// Python's keywords, and the two names that mean something to us.
const RESERVED: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield INPUT result";

/// Gives the value as JSON.
type Handler =
    Arc<dyn Fn(Call) -> BoxFuture<'static, Result<Vec<u8>, FunctionError>> + Send + Sync>;

/// Async functions of the host, which the code calls like its own. Cloning is cheap.
///
/// ```
/// use sandbox_core::{Call, FunctionError, Functions, Request};
///
/// #[derive(serde::Deserialize)]
/// struct Order {
///     item: String,
/// }
///
/// let functions = Functions::new().with("price", |call: Call| async move {
///     let Order { item } = call.bind(&["item"])?;
///     match item.as_str() {
///         "tea" => Ok(2.5),
///         _ => Err(FunctionError::new("KeyError", item)),
///     }
/// });
/// let request = Request::new("price('tea') * 2").functions(functions);
/// ```
///
/// The code is hostile, so a function must check its arguments as a public endpoint would. Up to 16
/// calls are under way at once. Arguments may be 4 MiB as JSON, and a value 16 MiB. A call's future
/// is dropped if its caller gives up or the run ends.
#[derive(Clone)]
#[must_use]
pub struct Functions {
    pub(crate) handlers: Vec<(String, Handler)>,
    pub(crate) max_calls: usize,
    pub(crate) max_wait: Duration,
}

impl Functions {
    /// The default of [`max_wait`](Self::max_wait).
    pub const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(600);

    /// No functions.
    pub fn new() -> Self {
        Self { handlers: Vec::new(), max_calls: 10_000, max_wait: Self::DEFAULT_MAX_WAIT }
    }

    /// Adds a function. The code finds `name` among its globals.
    pub fn with<T, F>(
        mut self,
        name: impl Into<String>,
        function: impl Fn(Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: Serialize,
        F: Future<Output = Result<T, FunctionError>> + Send + 'static,
    {
        let to_json = |value: Result<T, FunctionError>| {
            serde_json::to_vec(&value?).map_err(|error| {
                format!("the function's value cannot be made JSON: {error}").into()
            })
        };
        self.handlers
            .push((name.into(), Arc::new(move |call| function(call).map(to_json).boxed())));
        self
    }

    /// Sets how many calls one run or step may make. One more raises. The default is 10,000.
    pub fn max_calls(self, max_calls: usize) -> Self {
        Self { max_calls, ..self }
    }

    /// Sets how long one run or step may wait for its calls, in all, beside its time limit. The
    /// first 10 ms of each call count towards that limit, and waiting earns no more CPU time.
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }

    /// Checks the names and the limits, as a run will.
    pub fn validate(&self) -> Result<(), Error> {
        within(
            Setting::new("the number of functions"),
            self.handlers.len(),
            0..=MAX_FUNCTIONS,
            "",
        )?;
        within(Setting::new("max_wait"), self.max_wait.as_secs(), 0..=LONGEST_WAIT_S, " s")?;
        for (at, name) in self.names().enumerate() {
            let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let fault = if !is_identifier || name.len() > MAX_NAME_BYTES {
                "use up to 64 of a-z, A-Z, 0-9 and _, with no digit first"
            } else if name.starts_with("__") || RESERVED.split(' ').any(|word| word == name) {
                "the name is reserved, so choose another"
            } else if self.names().take(at).any(|earlier| earlier == name) {
                "another has that name, so rename one"
            } else {
                continue;
            };
            return Err(Error::invalid(format!(
                "{} cannot name a function: {fault}",
                quoted(name)
            )));
        }
        Ok(())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.handlers.iter().map(|(name, _)| name.as_str())
    }
}

impl Default for Functions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Functions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}

/// One call from the code.
pub struct Call(pub(crate) Sent);

/// What `guest/_atlas/worker/functions.py` writes.
#[derive(Deserialize)]
pub(crate) struct Sent {
    pub(crate) name: String,
    args: Box<RawValue>,
    kwargs: Box<RawValue>,
}

impl Call {
    /// The arguments that were given by position, as a tuple or a `Vec`.
    pub fn args<T: DeserializeOwned>(&self) -> Result<T, FunctionError> {
        self.parse(self.0.args.get())
    }

    /// Those that were given by name, as a struct or a map.
    pub fn kwargs<T: DeserializeOwned>(&self) -> Result<T, FunctionError> {
        self.parse(self.0.kwargs.get())
    }

    /// All of them as a struct, matched to these parameters as Python would. A mismatch is a
    /// `TypeError` in the code.
    pub fn bind<T: DeserializeOwned>(&self, parameters: &[&str]) -> Result<T, FunctionError> {
        let mut by_name: BTreeMap<String, &RawValue> = self.parse(self.0.kwargs.get())?;
        let by_position: Vec<&RawValue> = self.parse(self.0.args.get())?;
        let theirs = format!("its parameters are ({})", parameters.join(", "));
        if let Some(name) = by_name.keys().find(|name| !parameters.contains(&name.as_str())) {
            return Err(self.mismatch(format!("has no parameter {}; {theirs}", quoted(name))));
        }
        if by_position.len() > parameters.len() {
            let given = by_position.len();
            return Err(self.mismatch(format!("was given {given} arguments; {theirs}")));
        }
        for (&name, value) in parameters.iter().zip(by_position) {
            if by_name.insert(name.into(), value).is_some() {
                return Err(self.mismatch(format!("was given `{name}` twice")));
            }
        }
        self.parse(&serde_json::to_string(&by_name)?)
    }

    fn parse<'a, T: Deserialize<'a>>(&self, json: &'a str) -> Result<T, FunctionError> {
        serde_json::from_str(json).map_err(|error| {
            let text = error.to_string();
            // The place is one in JSON that the code never saw.
            let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
            self.mismatch(format!("cannot take these arguments: {cause:.500}"))
        })
    }

    fn mismatch(&self, text: String) -> FunctionError {
        FunctionError::new("TypeError", format!("{}() {text}", self.0.name))
    }
}

// Its arguments stay out of logs.
impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("name", &self.0.name).finish_non_exhaustive()
    }
}

/// An exception to raise in the code, which can read its message. Anything that can be displayed
/// converts to a `RuntimeError`, so `?` works in a function.
#[derive(Debug, Clone, Serialize)]
pub struct FunctionError {
    type_name: String,
    message: String,
}

impl FunctionError {
    /// One of Python's built-in exceptions, such as `KeyError`. Any other name is raised as a
    /// `RuntimeError` whose message starts with it.
    pub fn new(type_name: &str, message: impl fmt::Display) -> Self {
        let message = crate::text::shorten(&message.to_string(), 20_000);
        Self { type_name: format!("{type_name:.200}"), message }
    }
}

impl<E: fmt::Display> From<E> for FunctionError {
    fn from(error: E) -> Self {
        Self::new("RuntimeError", error)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn arguments_are_bound_as_python_binds_them() {
        let bind = |args: Value, kwargs: Value| {
            let sent = json!({"name": "f", "args": args, "kwargs": kwargs}).to_string();
            let call = Call(serde_json::from_str(&sent).unwrap());
            call.bind::<BTreeMap<String, u8>>(&["b", "a"]).map_err(|error| error.message)
        };
        assert_eq!(json!(bind(json!([1]), json!({"a": 2})).unwrap()), json!({"b": 1, "a": 2}));
        for (args, kwargs, why) in [
            (json!([1, 2, 3]), json!({}), "f() was given 3 arguments; its parameters are (b, a)"),
            (json!([1]), json!({"b": 1}), "f() was given `b` twice"),
            (json!([]), json!({"c": 1}), "f() has no parameter \"c\"; its parameters are (b, a)"),
            (json!([-1]), json!({}), "invalid value: integer `-1`, expected u8"),
        ] {
            assert!(bind(args, kwargs).unwrap_err().ends_with(why), "{why}");
        }
    }

    #[test]
    fn a_name_that_python_could_not_call_is_refused() {
        let named = |names: &[&str]| {
            let add = |all: Functions, name: &&str| all.with(*name, |_| async { Ok(()) });
            names.iter().fold(Functions::new(), add).validate()
        };
        assert!(named(&["a", "_b2", "match", "open"]).is_ok());
        for bad in ["", "2a", "a-b", "a.b", "é", "class", "yield", "result", "__name__", "a"] {
            assert!(named(&["a", bad]).is_err(), "{bad}");
        }
    }
}
