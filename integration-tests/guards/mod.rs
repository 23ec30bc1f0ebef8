//! Logins and the secret. TLS is tested in `python/test_tls.py`, which can make certificates.

mod logins;
mod secret;
mod starting;
mod users;

use ebbtide_client::Credentials;
use ebbtide_local::{Cluster, Spec};
use tempfile::{NamedTempFile, TempDir};
use tokio::process::Command;

use crate::clients::{SqlClient, channel};
use crate::support::{BINARY, MANY_TASKS, bounded, tpch};

const SECRET: &str = "hush-roles";
const ADMIN_PASSWORD: &str = "hush-admin";
/// Every credential starts with `hush`, by which a test finds one that has leaked.
const LOGINS: &str = r#"
[ann]
password = "hush-ann"

[bob]
password = "hush-bob"
token = "hush-token"

[viewer]
password = "hush-viewer"
role = "read-only"
"#;

/// A cluster that has a secret and logins.
struct Closed {
    cluster: Cluster,
    logs: TempDir,
    logins: NamedTempFile,
}

impl Closed {
    async fn start(executors: usize, log: &str) -> Self {
        let (logs, logins) = (TempDir::new().unwrap(), NamedTempFile::new().unwrap());
        std::fs::write(&logins, LOGINS).unwrap();
        let words = |flags: &str| flags.split(' ').map(String::from).collect();
        let env = [
            ("EBBTIDE_SECRET", SECRET),
            ("EBBTIDE_PASSWORD", ADMIN_PASSWORD),
            ("EBBTIDE_LOGINS", logins.path().to_str().unwrap()),
            ("EBBTIDE_LOG", log),
        ];
        let spec = Spec {
            data: Some(tpch().display().to_string()),
            executors,
            scheduler_args: words("--dead-after 60s"),
            planner_args: words(MANY_TASKS),
            executor_args: words("--cores 1"),
            env: env.map(|(name, value)| (name.into(), value.into())).into(),
            credentials: password("admin", ADMIN_PASSWORD),
            logs: Some(logs.path().into()),
            ..Spec::new(BINARY.as_str())
        };
        Self { cluster: Cluster::start(spec).await.unwrap(), logs, logins }
    }

    async fn stranger(&self) -> SqlClient {
        SqlClient::new(channel(self.cluster.planner.address()).await)
    }

    async fn log_in(&self, name: &str) -> SqlClient {
        let mut client = self.stranger().await;
        client.handshake(name, &format!("hush-{name}")).await.unwrap();
        client
    }
}

fn password(user: &str, password: &str) -> Credentials {
    Credentials { user: Some(user.into()), password: Some(password.into()), ..Default::default() }
}

/// Runs the binary until it exits. Gives whether it succeeded, and all that it printed.
async fn run(args: &str, env: &[(&str, &str)]) -> (bool, String) {
    let (mut command, folder) = (Command::new(&*BINARY), TempDir::new().unwrap());
    command.args(args.split(' ')).envs(env.iter().copied()).current_dir(&folder).kill_on_drop(true);
    let output = bounded(args, command.output()).await.unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

async fn assert_fails(args: &str, cause: &str) {
    let (succeeded, said) = run(args, &[]).await;
    assert!(!succeeded && said.contains(cause) && !said.contains("hush"), "{args}: {said}");
}
