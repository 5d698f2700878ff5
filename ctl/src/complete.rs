//! Shell completion: answers for kubectl's own, and a script for those who run the plugin by its full name.
//!
//! kubectl passes the words after `drainwell`, the last being the one to complete. It reads a candidate from each line,
//! and from the last line whether the shell should offer files too.

use std::time::Duration;

use clap::{Arg, Command, CommandFactory};
use drainwell_protocol::presets::Preset;

use crate::cluster::{Cluster, Resource};
use crate::drains::Drain;
use crate::flags::{Cli, Connection};
use crate::{kubeconfig, target, terminal};

const WITH_FILES: &str = ":0";
const WITHOUT_FILES: &str = ":4";
/// Someone is waiting at a prompt.
const LOOKUP_LIMIT: Duration = Duration::from_secs(5);

pub fn script(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kubectl-drainwell", &mut script);
    Ok(terminal::print(&String::from_utf8_lossy(&script))?)
}

pub async fn answer(words: &[String]) -> anyhow::Result<()> {
    let Question { wanted, connection, typed } = Question::read(words);
    let directive =
        if matches!(&wanted, Wanted::Value(name) if name.starts_with("FILE")) { WITH_FILES } else { WITHOUT_FILES };
    let candidates = match wanted {
        Wanted::OneOf(words) => words,
        // An error would only garble the prompt.
        Wanted::Value(name) => match tokio::time::timeout(LOOKUP_LIMIT, look_up(&name, &connection, &typed)).await {
            Ok(Ok(found)) => found,
            Ok(Err(_)) | Err(_) => Vec::new(),
        },
    };
    for candidate in candidates.iter().filter(|candidate| candidate.starts_with(&typed)) {
        terminal::say(candidate)?;
    }
    Ok(terminal::say(directive)?)
}

#[derive(Debug, PartialEq)]
enum Wanted {
    OneOf(Vec<String>),
    /// A value of this name in the help, such as `POD`.
    Value(String),
}

impl Wanted {
    fn value_of(argument: &Arg) -> Self {
        let choices: Vec<_> = argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        match argument.get_value_names() {
            Some([name]) if choices.is_empty() => Self::Value(name.to_string()),
            _ => Self::OneOf(choices),
        }
    }
}

struct Question {
    wanted: Wanted,
    connection: Connection,
    /// The start of the word to complete.
    typed: String,
}

impl Question {
    fn read(words: &[String]) -> Self {
        let mut root = Cli::command();
        root.build();
        // `--flag=value` and `--flag value` are read alike.
        let mut words: Vec<_> =
            words.iter().flat_map(|word| word.splitn(if word.starts_with('-') { 2 } else { 1 }, '=')).collect();
        let typed = words.pop().unwrap_or_default().to_owned();
        let (mut command, mut connection, mut positionals) = (&root, Connection::default(), 0);
        let mut awaits_value: Option<&Arg> = None;
        for word in words {
            if let Some(flag) = awaits_value.take() {
                note(&mut connection, flag, word);
            } else if word.starts_with('-') {
                awaits_value = flag_named(command, word).filter(|flag| flag.get_action().takes_values());
            } else if let Some(subcommand) = command.find_subcommand(word) {
                command = subcommand;
            } else {
                positionals += 1;
            }
        }
        let wanted = match awaits_value {
            Some(flag) => Wanted::value_of(flag),
            None if typed.starts_with('-') => Wanted::OneOf(
                command.get_arguments().filter_map(Arg::get_long).map(|name| format!("--{name}")).collect(),
            ),
            None if command.has_subcommands() => {
                let shown = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
                Wanted::OneOf(shown.map(|subcommand| subcommand.get_name().to_owned()).collect())
            }
            None => {
                let takes_more =
                    |argument: &&Arg| positionals == 0 || matches!(argument.get_action(), clap::ArgAction::Append);
                command.get_positionals().next().filter(takes_more).map_or(Wanted::OneOf(Vec::new()), Wanted::value_of)
            }
        };
        Self { wanted, connection, typed }
    }
}

fn flag_named<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|flag| {
        flag.get_long().is_some_and(|name| word == format!("--{name}"))
            || flag.get_short().is_some_and(|letter| word == format!("-{letter}"))
    })
}

/// Keeps the flags that say where to look names up.
fn note(connection: &mut Connection, flag: &Arg, value: &str) {
    match flag.get_long() {
        Some("namespace") => connection.namespace = target::name(value).ok(),
        Some("kubeconfig") => connection.kubeconfig = Some(value.into()),
        Some("context") => connection.context = Some(value.to_owned()),
        _ => {}
    }
}

async fn look_up(value_name: &str, connection: &Connection, typed: &str) -> anyhow::Result<Vec<String>> {
    let name = |object: &serde_json::Value| object["metadata"]["name"].as_str().map(str::to_owned);
    match value_name {
        "PRESET" => Ok(Preset::all().iter().map(|preset| preset.name.to_owned()).collect()),
        "CONTEXT" => {
            Ok(kubeconfig::read(connection)?.into_iter().flat_map(|it| it.contexts).map(|it| it.name).collect())
        }
        "NAMESPACE" => {
            let cluster = Cluster::connect(connection).await?;
            Ok(cluster.list(Resource::NAMESPACES, None, "").await?.iter().filter_map(name).collect())
        }
        "POD" => {
            let cluster = Cluster::connect(connection).await?;
            let pods = cluster.list(Resource::PODS, cluster.scope(false), drainwell_protocol::keys::INGEST).await?;
            Ok(pods.iter().filter_map(name).collect())
        }
        "WORKLOAD" => {
            let cluster = Cluster::connect(connection).await?;
            let drains = Drain::list(&cluster, cluster.scope(false)).await?;
            Ok(drains.iter().filter_map(|drain| spelt_like(&drain.workload(), typed)).collect())
        }
        _ => Ok(Vec::new()),
    }
}

/// `statefulset/ingester` as someone writes it who has begun with `sts/`, or with the name.
fn spelt_like(workload: &str, typed: &str) -> Option<String> {
    let (kind, name) = workload.split_once('/')?;
    match typed.split_once('/') {
        Some((written, _)) => {
            target::Target::parse(written, Some(name)).ok()?.is(kind).then(|| format!("{written}/{name}"))
        }
        None if workload.starts_with(typed) => Some(workload.to_owned()),
        None => Some(name.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(line: &str) -> Question {
        Question::read(&line.split(' ').map(str::to_owned).collect::<Vec<_>>())
    }

    #[test]
    fn each_place_in_a_command_asks_for_its_own_kind_of_value() {
        let values = [("cancel ", "WORKLOAD"), ("force --reason x ", "POD"), ("status -w -n ", "NAMESPACE")];
        for (line, name) in
            values.into_iter().chain([("check a.yaml ", "FILE|WORKLOAD"), ("status --context=p", "CONTEXT")])
        {
            assert_eq!(ask(line).wanted, Wanted::Value(name.to_owned()), "{line}");
        }
        assert_eq!(ask("cancel sts/a ").wanted, Wanted::OneOf(Vec::new()));
        assert_eq!(ask("status -o ").wanted, Wanted::OneOf(vec!["text".to_owned(), "json".to_owned()]));
    }

    #[test]
    fn names_are_looked_up_where_the_command_would_run() {
        let Connection { namespace, context, .. } = ask("-n logs cancel --context=prod ").connection;
        assert_eq!((namespace.as_deref(), context.as_deref()), (Some("logs"), Some("prod")));
    }

    #[test]
    fn a_workload_is_completed_in_the_spelling_that_was_begun() {
        let spelt = |typed| spelt_like("statefulset/ingester", typed);
        let expected = [Some("statefulset/ingester"), Some("sts/ingester"), Some("ingester"), None];
        assert_eq!(["", "sts/i", "ing", "deploy/"].map(spelt), expected.map(|text| text.map(str::to_owned)));
    }
}
