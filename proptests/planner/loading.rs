//! A plan survives its file, and its export makes the runner build it.

use std::process::Command;

use itertools::Itertools;
use padplan::settings::read::{self, Sources};
use padplan::{Plan, Runner, Settings};

use crate::generate::{self, Case, edited, edits};
use crate::{for_all, oracle};

const RUNNER_PATH: &str = "/my plans/it's $HERE `and` \"there\".txt";

#[test]
fn files_round_trip_and_repeat() {
    for_all(400, (generate::any_runner(), edits()), |(Case(settings), edits)| {
        let Ok(stock) = Plan::stock(&settings) else { return };
        let again = Plan::new(&settings).ok().map(|plan| plan.to_yaml().unwrap());
        assert_eq!(stock.mended().ok().map(|plan| plan.to_yaml().unwrap()), again);
        for plan in [edited(&stock, &edits)].into_iter().chain(stock.mended()).chain([stock]) {
            let (yaml, json) = (plan.to_yaml().unwrap(), plan.to_json().unwrap());
            // A comment takes a line off the reader's fast path.
            let commented = yaml.lines().zip(["\n", " # why\n", "\r\n"].iter().cycle());
            let commented = commented.map(|(line, end)| format!("{line}{end}")).join("");
            for text in [&yaml, &json, &commented, &serde_json::to_string(&plan).unwrap()] {
                let read = Plan::from_text(text).unwrap();
                assert_eq!(read.to_yaml().unwrap(), yaml);
                assert_eq!(read.check().unwrap(), plan.check().unwrap());
            }
        }
    });
}

/// The settings of a server that had those of `plan` and then followed its export.
fn after_export(plan: &Plan) -> Settings {
    let export = plan.export(RUNNER_PATH).unwrap();
    if plan.runner() == Runner::Custom {
        return read::config(&export.file.unwrap()).unwrap();
    }
    let mut old = plan.settings().clone();
    old.env.retain(|name, _| !export.unset.contains(name));
    let server = match plan.runner() {
        Runner::Sglang => "python -m sglang.launch_server",
        _ => "vllm serve model",
    };
    let shell = export.to_shell().unwrap();
    let read = |script: String| {
        let scripts = vec![("export.sh".to_owned(), script)];
        Sources { base: Some(&old), scripts, ..Sources::default() }.layer().unwrap().settings
    };
    let mut settings = read(format!("{shell}{server} \"$@\"\n"));
    let alone = read(shell);
    assert_eq!((&settings.engine, &settings.env), (&alone.engine, &alone.env), "without a server");
    if export.file.is_some() {
        assert_eq!(settings.env["VLLM_BUCKETING_FROM_FILE"], RUNNER_PATH);
        settings.bucket_file = export.file;
    }
    settings
}

#[test]
fn the_export_makes_the_runner_build_the_plan() {
    for_all(1500, (generate::any_runner(), edits()), |(Case(settings), edits)| {
        let Ok(stock) = Plan::stock(&settings) else { return };
        let edited = edited(&stock, &edits);
        let mended = [stock.mended(), edited.mended()].into_iter().flatten();
        for plan in mended.chain(edited.export("").is_ok().then_some(edited)).chain([stock]) {
            let built = Plan::stock(&after_export(&plan)).unwrap();
            assert_eq!(oracle::listed(&built), oracle::listed(&plan), "{:?}", plan.export(""));
            assert_eq!(built.graphs(), plan.graphs());
        }
    });
}

#[test]
fn a_shell_reads_the_export_as_it_was_meant() {
    for_all(60, generate::any_runner(), |Case(settings)| {
        let Ok(plan) = Plan::new(&settings) else { return };
        let export = plan.export(RUNNER_PATH).unwrap();
        let variables = export.env.keys().map(|name| format!("\"${name}\"")).join(" ");
        let script = format!("{}printf '%s\\n' {variables} \"$@\"", export.to_shell().unwrap());
        let output = Command::new("sh").args(["-euc", &script]).output().unwrap();
        let expected = export.env.values().chain(&export.args).join("\n") + "\n";
        assert_eq!(String::from_utf8(output.stdout).unwrap(), expected, "{script}");
    });
}
