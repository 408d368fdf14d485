//! Runs the commands of the README, of each page under docs/, and of `--help`.
#![cfg(feature = "cli")]

mod support;

use std::fs;
use std::path::{Path, PathBuf};

use support::Sandbox;

/// How the README runs the command before it is installed.
const PROGRAMS: [&str; 2] = ["padplan ", "cargo run --release -- "];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// A scratch folder with the sample files where a clone has them.
fn clone() -> Sandbox {
    let sandbox = Sandbox::new();
    for folder in ["examples", "tests/data/workload"] {
        copy(&root().join(folder), &sandbox.path(folder));
    }
    sandbox
}

/// Runs each line of `script` that calls padplan, and returns how many did.
fn run_lines(sandbox: &Sandbox, script: &str, place: &str) -> usize {
    let script = script.replace("\\\n", " ");
    let commands = script
        .lines()
        .filter_map(|line| PROGRAMS.iter().find_map(|program| line.trim().strip_prefix(program)));
    commands
        .map(|args| (args, sandbox.run(args)))
        .inspect(|(args, run)| assert_eq!(run.status, 0, "{place}: {args}\n{}", run.stderr))
        .count()
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|end| end == "md"))
        .chain([root().join("README.md")])
        .collect()
}

#[test]
fn the_commands_of_every_page_run() {
    let mut commands = 0;
    for page in pages() {
        let (text, sandbox) = (fs::read_to_string(&page).unwrap(), clone());
        let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        commands += blocks
            .map(|block| run_lines(&sandbox, block, &page.display().to_string()))
            .sum::<usize>();
    }
    assert!(commands >= 30, "only {commands} commands were found");
}

#[test]
fn links_between_pages_lead_to_files() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap());
        for target in targets.filter(|target| !target.contains([':', ' '])) {
            assert!(page.with_file_name(target).exists(), "{}: {target}", page.display());
        }
    }
}

/// Runs the examples of `command` and of all commands under it.
fn run_examples(sandbox: &Sandbox, command: &str) {
    let help = sandbox.run(&format!("{command} --help")).ok().stdout;
    let listed = help
        .split("Commands:\n")
        .nth(1)
        .unwrap_or_default()
        .lines()
        .take_while(|line| !line.is_empty());
    let names: Vec<&str> = listed
        .filter_map(|line| line.split_whitespace().next())
        .filter(|&name| name != "help")
        .collect();
    let examples =
        help.split_once("Example").map_or(0, |(_, examples)| run_lines(sandbox, examples, command));
    assert!(examples > 0 || !names.is_empty(), "padplan {command} has no example");
    names.iter().for_each(|name| run_examples(sandbox, &format!("{command} {name}")));
}

#[test]
fn every_command_has_an_example_that_runs() {
    run_examples(&clone(), "");
}
