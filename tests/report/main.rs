//! The report page.
#![cfg(feature = "cli")]

mod browser;
mod page;
#[path = "../support/mod.rs"]
mod support;

use support::Sandbox;

const GAUDI: &str = "--runner gaudi --max-model-len 4096 --num-blocks 2048";
const TRAFFIC: &str = "--workload requests.csv --row-count 300";
/// Markup and shell in one name that is legal for a file.
const MARKUP: &str = "<script>alert(1)<!-- \"$(id)\" <img src=x>";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("requests.csv", include_str!("../../examples/requests.csv"));
    sandbox
}

/// A sandbox with `fitted.yaml`.
fn fitted(settings: &str) -> Sandbox {
    let sandbox = sandbox();
    sandbox.run(&format!("fit {settings} {TRAFFIC} -o fitted.yaml")).ok();
    sandbox
}

#[track_caller]
fn report(sandbox: &Sandbox, args: &str) -> String {
    sandbox.run(&format!("report {args} -o report.html")).ok();
    sandbox.read("report.html")
}

/// A page with [`MARKUP`] in the name of a plan and in a setting.
fn page_with_markup() -> String {
    let sandbox = sandbox();
    let config = serde_json::json!({"note": format!("</pre>{MARKUP}")});
    sandbox
        .run(&format!(
            "plan --runner tpu --max-model-len 4096 --additional-config '{config}' -o '{MARKUP}'"
        ))
        .ok();
    report(&sandbox, &format!("'{MARKUP}' {TRAFFIC}"))
}

/// What stands between each `open` and the next `close`.
fn between<'a>(html: &'a str, open: &str, close: &str) -> Vec<&'a str> {
    html.split(open).skip(1).map(|rest| rest.split_once(close).unwrap().0).collect()
}

/// The cells of a row of the first table.
fn row<'a>(html: &'a str, heading: &str) -> Vec<&'a str> {
    let cells = between(between(html, &format!(">{heading}</th>"), "</tr>")[0], "<td", "</td>");
    cells.into_iter().map(|cell| cell.split_once('>').unwrap().1).collect()
}
