//! Hooks and checks in words, for people who want to know what they have written.

use super::handler::{Handler, Request, Signal};
use super::{Entry, Expect, Purpose};
use crate::duration;

impl Entry {
    /// What a hook does to a pod, as in "is sent POST :8080/flush".
    pub fn describe_hook(&self) -> String {
        let done = match &self.handler {
            Handler::Exec(_) => format!("runs {}", self.handler),
            Handler::Signal(Signal { name, process }) => format!("has SIG{name} sent to its process {process}"),
            Handler::Http(_) | Handler::Exit => format!("is sent {}", self.call()),
        };
        match &self.expect {
            Expect::Expression(expression) => format!("{done} until {expression} holds"),
            Expect::Success | Expect::Threshold(_) => done,
        }
    }

    /// When a condition holds, as in "`json.idle` holds of GET :8080/status".
    pub fn describe_condition(&self) -> String {
        if self.handler == Handler::Exit {
            return "the application has exited with 0; it is not started again".to_owned();
        }
        if let Some(line) = self.one_line(Purpose::Check) {
            return format!("`{line}` passes");
        }
        let call = self.call();
        let mut words = match (&self.handler, &self.expect, &self.unchanged) {
            (_, Expect::Expression(expect), None) => format!("{expect} holds of {call}"),
            (_, Expect::Expression(expect), Some(value)) => {
                format!("{expect} holds of {call}, and {value} stands still")
            }
            (_, _, Some(value)) => format!("{value} of {call} stands still"),
            (Handler::Http(_), _, None) => format!("{call} answers 2xx"),
            (_, _, None) => format!("{call} exits with 0"),
        };
        if !self.hold_for.is_zero() {
            words = format!("{words} for {}", duration::format(self.hold_for));
        }
        if self.after_prepare {
            words.push_str(", which is not read before on-prepare");
        }
        if let Some(losses) = &self.losses {
            words = format!("{words}; a rise of {losses} is reported as a loss");
        }
        words
    }

    fn call(&self) -> String {
        let Handler::Http(Request { tls, headers, body, .. }) = &self.handler else { return self.handler.to_string() };
        let mut extras: Vec<_> = headers.iter().map(|(name, _)| format!("the header {name}")).collect();
        extras.extend(body.as_ref().map(|_| "a body".to_owned()));
        extras.extend(tls.then(|| "TLS".to_owned()));
        if extras.is_empty() {
            self.handler.to_string()
        } else {
            format!("{} (with {})", self.handler, extras.join(", "))
        }
    }
}
