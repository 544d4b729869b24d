//! The local servers. Addresses come from `./x env` and never from this process's environment,
//! which may point at a cluster that matters.

use std::collections::HashMap;
use std::fs::File;
use std::net::TcpStream;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use kstreams::kafka::Connection;
use kstreams::serdes::{Registry, RegistryConfig};

/// The addresses of one set of servers.
#[derive(Clone, Debug)]
pub struct Servers {
    variables: HashMap<String, String>,
}

impl Servers {
    /// The set that `./x up` and `./x test` start. Fails if its Kafka is not running.
    pub fn shared() -> Result<Self> {
        let servers = Self::from_exports(&x(None, &["env"])?)?;
        let address = servers.get("BOOTSTRAP_SERVERS")?;
        TcpStream::connect(address)
            .with_context(|| format!("no Kafka at {address}: run ./x up"))?;
        Ok(servers)
    }

    fn from_exports(script: &str) -> Result<Self> {
        let words = shlex::split(script).context("./x env printed unbalanced quotes")?;
        let pairs = words.iter().filter_map(|word| word.split_once('='));
        Ok(Self { variables: pairs.map(|(name, value)| (name.into(), value.into())).collect() })
    }

    /// A variable that `./x env` prints.
    pub fn get(&self, name: &str) -> Result<&str> {
        self.variables
            .get(name)
            .map(String::as_str)
            .with_context(|| format!("./x env lacks {name}"))
    }

    pub fn connection(&self) -> Result<Connection> {
        Ok(Connection::new(self.get("BOOTSTRAP_SERVERS")?))
    }

    pub fn registry(&self) -> Result<Registry> {
        let url = self.get("SCHEMA_REGISTRY_URL")?.to_owned();
        Ok(Registry::connect(RegistryConfig { url, ..RegistryConfig::default() })?)
    }
}

/// An empty set of servers that one test may stop and start.
pub struct PrivateServers {
    set: u8,
    _claim: File,
}

impl PrivateServers {
    /// Claims a free `SERVER_SET` from 50 up. Nothing runs until [`up`](Self::up).
    pub fn new() -> Result<Self> {
        for set in 50..100 {
            let claim = File::create(std::env::temp_dir().join(format!("kstreams-set-{set}.lock")));
            if let Some(claim) = claim.ok().filter(|claim| claim.try_lock().is_ok()) {
                // A test that was killed leaves its servers behind.
                x(Some(set), &["wipe"])?;
                return Ok(Self { set, _claim: claim });
            }
        }
        bail!("every private server set is taken")
    }

    pub fn addresses(&self) -> Result<Servers> {
        Servers::from_exports(&x(Some(self.set), &["env"])?)
    }

    /// Starts the named servers and waits until they take requests.
    pub fn up(&self, names: &[&str]) -> Result<()> {
        x(Some(self.set), &[&["up"], names].concat()).map(drop)
    }

    /// Ends the named servers with SIGKILL.
    pub fn crash(&self, names: &[&str]) -> Result<()> {
        x(Some(self.set), &[&["crash"], names].concat()).map(drop)
    }

    /// Runs `body` while a server is halted by SIGSTOP.
    pub fn while_frozen(&self, name: &str, body: impl FnOnce() -> Result<()>) -> Result<()> {
        x(Some(self.set), &["freeze", name])?;
        let outcome = body();
        x(Some(self.set), &["thaw", name]).and(outcome)
    }

    /// Stops the named servers, which keep their data.
    pub fn down(&self, names: &[&str]) -> Result<()> {
        x(Some(self.set), &[&["down"], names].concat()).map(drop)
    }
}

impl Drop for PrivateServers {
    fn drop(&mut self) {
        if let Err(error) = x(Some(self.set), &["wipe"]) {
            eprintln!("{error:#}");
        }
    }
}

fn x(set: Option<u8>, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(crate::root().join("x"));
    command.args(arguments).envs(set.map(|set| ("SERVER_SET", set.to_string())));
    let output = command.output().context("cannot run ./x")?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "./x {} failed:\n{log}", arguments.join(" "));
    Ok(String::from_utf8(output.stdout)?)
}
