//! Finds the cluster and the credentials where kubectl would.

use std::path::PathBuf;

use anyhow::{Context, bail};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::flags::Connection;

pub async fn config(flags: &Connection) -> anyhow::Result<Config> {
    let mut config = match read(flags)? {
        Some(kubeconfig) => select(kubeconfig, flags).await?,
        None if flags.context.is_some() => bail!("there is no kubeconfig to take that context from"),
        None => Config::incluster()
            .ok()
            .context("there is no kubeconfig: set KUBECONFIG, pass --kubeconfig, or create ~/.kube/config")?,
    };
    if let Some(namespace) = &flags.namespace {
        config.default_namespace.clone_from(namespace);
    }
    if let Some(user) = &flags.as_user {
        config.auth_info.impersonate = Some(user.clone());
    }
    if !flags.as_group.is_empty() {
        config.auth_info.impersonate_groups = Some(flags.as_group.clone());
    }
    // A refused eviction has the status 429, and is an answer.
    config.default_retry = false;
    Ok(config)
}

/// The files merged, or `None` if there is none. Only a file that a flag names has to exist.
pub fn read(flags: &Connection) -> anyhow::Result<Option<Kubeconfig>> {
    let paths = match &flags.kubeconfig {
        Some(path) => vec![path.clone()],
        None => default_paths().into_iter().filter(|path| path.exists()).collect(),
    };
    let mut merged: Option<Kubeconfig> = None;
    for path in paths {
        let unreadable = || format!("cannot read the kubeconfig {}", path.display());
        let next = Kubeconfig::read_from(&path).map_err(|error| without_excerpt(&error)).with_context(unreadable)?;
        merged = Some(match merged {
            Some(earlier) => earlier.merge(next).with_context(unreadable)?,
            None => next,
        });
    }
    Ok(merged)
}

/// A syntax error quotes the lines around it, and those may hold a token or a key.
fn without_excerpt(error: &kube::config::KubeconfigError) -> anyhow::Error {
    anyhow::anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}

fn default_paths() -> Vec<PathBuf> {
    match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    }
}

async fn select(kubeconfig: Kubeconfig, flags: &Connection) -> anyhow::Result<Config> {
    let contexts: Vec<_> = kubeconfig.contexts.iter().map(|context| context.name.as_str()).collect();
    let known = if contexts.is_empty() { "none".to_owned() } else { contexts.join(", ") };
    match flags.context.as_deref().or(kubeconfig.current_context.as_deref()) {
        None | Some("") => bail!("the kubeconfig has no current context; pass --context (it has: {known})"),
        Some(name) if !contexts.contains(&name) => bail!("the kubeconfig has no context {name:?} (it has: {known})"),
        Some(_) => {}
    }
    // Otherwise the requests would be sent with no credentials.
    if let Some(user) = &flags.user
        && kubeconfig.auth_infos.iter().all(|known| known.name != *user)
    {
        bail!("the kubeconfig has no user {user:?}");
    }
    let Connection { context, cluster, user, .. } = flags.clone();
    let options = KubeConfigOptions { context, cluster, user };
    Config::from_custom_kubeconfig(kubeconfig, &options).await.context("cannot use the kubeconfig")
}
