//! Runs a need's test, which is CEL. `docs/development.md` lists what a test may use.
//!
//! What cannot be seen is an error, and CEL drops an error only where the rest decides the result: `true || unseen` is
//! true, and `false || unseen` stays unseen.

use std::sync::Arc;

use cel::extractors::Arguments;
use cel::parser::PrattParser;
use cel::{Context, Env, ExecutionError, Value};
use drainwell_protocol::duration;

use super::application::Application;
use super::{Seen, Subject, Unseen, unseen};
use crate::cache::read::text;

type Function = fn(&Application, &[String]) -> Seen<Value>;

const FUNCTIONS: [(&str, Function); 6] = [
    ("setting", |application, arguments| {
        let (default, sources) = arguments.split_last().expect("each preset's tests are run");
        Ok(application.setting(sources)?.unwrap_or_else(|| default.clone()).into())
    }),
    ("values", |application, sources| application.values(sources).map(Value::from)),
    ("isSet", |application, sources| application.is_set(sources).map(Value::from)),
    ("each", |application, path| application.children(&path.concat()).map(Value::from)),
    ("seconds", |_, text| match duration::parse(&text.concat()) {
        Ok(duration) => Ok(duration.as_secs_f64().into()),
        Err(_) => unseen("one of its durations cannot be read"),
    }),
    ("unseen", |_, why| unseen(why.concat())),
];

pub(super) struct Scope(Context<'static, 'static>);

impl Scope {
    pub fn new(subject: &Subject, container: &serde_json::Value, application: Application) -> Self {
        let (description, policy) = (subject.description, &subject.config.policy);
        let drains: Vec<_> = policy.drain_on.iter().map(|cause| cause.as_str()).collect();
        let labels: Vec<_> = description.workload.labels.keys().cloned().collect();
        let mut context = Context::with_env(Arc::new(Env::stdlib()));
        context.add_variable_from_value("image", text(&container["image"]));
        context.add_variable_from_value("command", application.command.line.clone());
        context.add_variable_from_value("labels", labels);
        context.add_variable_from_value("claims", description.claims != drainwell_core::config::Claims::None);
        context.add_variable_from_value("delay", policy.delay.as_secs_f64());
        context.add_variable_from_value("drains", drains);
        let application = Arc::new(application);
        for (name, function) in FUNCTIONS {
            let application = Arc::clone(&application);
            let call = move |Arguments(arguments): Arguments| {
                let texts = arguments.iter().map(|argument| match argument {
                    Value::String(text) => Ok(text.to_string()),
                    other => Err(other.error_expected_type(cel::objects::ValueType::String)),
                });
                let texts = texts.collect::<Result<Vec<_>, _>>()?;
                function(&application, &texts).map_err(|Unseen(why)| ExecutionError::function_error(name, why))
            };
            context.add_function(name, call).expect("each has a name of its own");
        }
        Self(context)
    }

    pub fn holds(&self, test: &str) -> Seen<bool> {
        let tree = PrattParser::new().parse(test).expect("each preset's tests are run");
        match self.0.resolve(&tree) {
            Ok(Value::Bool(holds)) => Ok(holds),
            Err(ExecutionError::FunctionError { message, .. }) => unseen(message),
            // The library's own words would quote the values.
            Ok(_) | Err(_) => unseen("its test failed to run"),
        }
    }
}
