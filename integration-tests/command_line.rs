//! The binary as a user meets it: one clear message for each mistake, and output for scripts.

mod help;
mod local;
mod tools;

use tokio::process::Command;

use crate::support::{BINARY, Rig, Setup, bounded};

/// The exit code, standard output and standard error, from a folder of its own.
async fn run(args: &[&str]) -> (i32, String, String) {
    run_with(args, &[]).await
}

async fn run_with(args: &[&str], variables: &[(&str, &str)]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(&*BINARY);
    command.args(args).envs(variables.iter().copied()).current_dir(&folder).kill_on_drop(true);
    let output = bounded("the command", command.output()).await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// The standard output of a command that must succeed.
async fn output(args: &[&str]) -> String {
    let (code, output, errors) = run(args).await;
    assert_eq!(code, 0, "{args:?}: {errors}");
    output
}

async fn assert_refused(args: &[&str], cause: &str) {
    let (code, _, errors) = run(args).await;
    assert_ne!(code, 0, "{args:?}");
    assert_eq!(errors.lines().filter(|line| line.starts_with("error:")).count(), 1, "{errors}");
    assert!(errors.contains(cause) && !errors.contains("panicked"), "{errors}");
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for role in ["scheduler", "executor", "planner", "local"] {
        assert_refused(
            &[role, "--listen", &address],
            &format!("cannot listen on {address}: Address already in use"),
        )
        .await;
    }
}

#[tokio::test]
async fn a_wrong_flag_or_place_is_named() {
    assert_refused(&["executor", "--coers", "2"], "--coers").await;
    assert_refused(&["executor", "--cores", "0"], "--cores").await;
    assert_refused(&["executor", "--memory", "lots"], "--memory").await;
    assert_refused(&["executor", "--scheduler", "nowhere"], "'nowhere' is not an address").await;
    assert_refused(&["executor", "--work-dir", &BINARY], "cannot use the work folder").await;
    assert_refused(
        &["planner", "--listen", "127.0.0.1:0", "--data", "/no/such/folder"],
        "/no/such/folder",
    )
    .await;
    assert_refused(&["local", "--data", "/no/such/folder", "-c", "select 1"], "/no/such/folder")
        .await;
    assert_refused(&["sql", "-f", "/no/such/file.sql"], "/no/such/file.sql").await;
}

#[tokio::test]
async fn scripts_get_csv_and_json_and_errors_say_where() {
    let rig = Rig::start(Setup { executors: 1, ..Setup::default() }).await;
    let (url, sql) = (
        rig.cluster.url(),
        "select r_regionkey as k, 'a,\"b' as t, null as n from region where r_regionkey = 1",
    );
    assert_eq!(
        run(&["sql", "--url", &url, "--format", "csv", "-c", sql]).await.1,
        "k,t,n\n1,\"a,\"\"b\",\n"
    );
    let json = run(&["sql", "--url", &url, "--format", "json", "-c", sql]).await.1;
    let expected = serde_json::json!([{"k": 1, "t": "a,\"b", "n": null}]);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap(), expected);

    let floats = "select 'NaN'::double as a, ['-inf'::float, 0.1::float, null] as b";
    let json = output(&["sql", "--url", &url, "--format", "json", "-c", floats]).await;
    assert_eq!(json, "[\n{\"a\":\"NaN\",\"b\":[\"-Infinity\",0.1,null]}\n]\n");
    let script = "select 'a;' ||\n'b;\n;' || /* ;\n; */ 'c;'\nas t; select\n';' as u;";
    let csv = output(&["sql", "--url", &url, "--format", "csv", "-c", script]).await;
    assert_eq!(csv, "t\n\"a;b;\n;c;\"\nu\n;\n");

    assert_refused(
        &["sql", "--url", &url, "-c", "select 1,\n  nope from region"],
        "line 2, column 3",
    )
    .await;
    assert_refused(
        &["sql", "--url", &url, "-c", "select * from region where"],
        "line 1, column 27",
    )
    .await;
    assert_refused(&["sql", "--url", &url, "-c", "drop table region"], "read-only").await;
}

#[tokio::test]
async fn a_script_runs_to_its_end_though_nobody_reads_its_output() {
    let rig = Rig::start(Setup { executors: 1, ..Setup::default() }).await;
    let script = "select * from nation; create table t as select 7 as n";
    let (_, closed) = std::io::pipe().unwrap();
    let mut command = Command::new(&*BINARY);
    command.args(["sql", "--url", &rig.cluster.url(), "-c", script]).stdout(closed);
    assert!(bounded("the script", command.status()).await.unwrap().success());
    assert_eq!(rig.value("select n from t").await, "7");
}
