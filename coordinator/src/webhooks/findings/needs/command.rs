//! The flags that a container gives its program.
//!
//! An image's entrypoint is taken to be the program itself. A shell's script is read only if it is a single command.

use regex::Regex;
use serde_json::Value;

use super::environment::Environment;
use super::{Seen, unseen};
use crate::cache::read::{items, text};

const SHELLS: [&str; 4] = ["sh", "bash", "ash", "dash"];

pub(super) struct Command {
    /// Every word, with single spaces between.
    pub line: String,
    /// The words after the program's name.
    arguments: Seen<Vec<String>>,
    /// Something else starts the program, and may give it variables.
    pub is_wrapped: bool,
}

impl Command {
    /// `program` is a pattern for the name of the program's file.
    pub fn read(container: &Value, program: &str, environment: &Environment) -> Self {
        let written = items(&container["command"]).chain(items(&container["args"]));
        let written: Vec<_> = written.map(|word| environment.fill(&text(word))).collect();
        let Some(words) = without_shell(&written) else {
            return Self { line: written.join(" "), arguments: unseen("a script starts it"), is_wrapped: true };
        };
        let program = Regex::new(&format!("^(.*/)?({program})$")).expect("each preset's pattern is tested");
        let has_command = items(&container["command"]).next().is_some();
        let (arguments, is_wrapped) = match words.first() {
            None => (unseen("its arguments are in its image"), false),
            Some(first) if first.starts_with('-') && !has_command => (Ok(words.clone()), false),
            Some(_) => match words.iter().position(|word| program.is_match(word)) {
                Some(position) => (Ok(words[position + 1..].to_vec()), position > 0),
                None => (unseen("another program starts it"), true),
            },
        };
        Self { line: words.join(" "), arguments, is_wrapped }
    }

    /// Each value of a flag, whether it is written with one dash or two. A flag with no value is `true`.
    pub fn values(&self, flag: &str) -> Seen<Vec<String>> {
        let (words, name) = (self.arguments.as_ref().map_err(Clone::clone)?, flag.trim_start_matches('-'));
        let mut values = Vec::new();
        for (index, word) in words.iter().enumerate().filter(|(_, word)| word.starts_with('-')) {
            let Some(rest) = word.trim_start_matches('-').strip_prefix(name) else { continue };
            let next = words.get(index + 1).filter(|next| !next.starts_with('-'));
            values.extend(match rest.strip_prefix('=') {
                Some(value) => Some(value),
                None if rest.is_empty() => Some(next.map_or("true", String::as_str)),
                None => Some(rest).filter(|_| name.len() == 1 && !word.starts_with("--")),
            });
        }
        if values.is_empty() && words.iter().any(|word| word.starts_with('$')) {
            return unseen("a variable may hold more of its flags");
        }
        // The shell's `$NAME` is written as the others, so that it counts as unfilled.
        Ok(values.into_iter().map(|value| value.replace('$', "${")).collect())
    }
}

/// The words of the command that `sh -c` runs, or else the same words. `None` if the shell does more than run it.
fn without_shell(words: &[String]) -> Option<Vec<String>> {
    let is_shell = |word: &String| SHELLS.contains(&word.rsplit('/').next().unwrap_or_default());
    let Some(shell) = words.iter().position(is_shell) else { return Some(words.to_vec()) };
    let mut rest = words[shell + 1..].iter();
    rest.find(|word| word.starts_with('-') && !word.starts_with("--") && word.contains('c'))?;
    let script = rest.next()?.replace("\\\r\n", " ").replace("\\\n", " ");
    let is_single = !script.trim().contains(['\n', ';', '&', '|', '`']);
    let words = shlex::split(script.trim()).filter(|_| is_single)?;
    Some(words.into_iter().skip_while(|word| word == "exec").collect())
}
