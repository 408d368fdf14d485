//! What the page says.

use padplan::histogram::{Counts, Observation};
use padplan::report::Report;
use padplan::{Extent, Histogram, Plan, Runner, Settings, Shape};

use crate::{GAUDI, MARKUP, TRAFFIC, between, fitted, page_with_markup, report, row, sandbox};

fn unescaped(html: &str) -> String {
    let entities =
        [("&#34;", "\""), ("&#39;", "'"), ("&#60;", "<"), ("&#62;", ">"), ("&#38;", "&")];
    entities.iter().fold(html.to_owned(), |text, (entity, plain)| text.replace(entity, plain))
}

fn unordered(steps: u64) -> Counts {
    Counts { unordered: steps, ..Counts::default() }
}

fn sizes(counts: &[(u64, u64)]) -> Histogram {
    let series = counts.iter().map(|&(size, steps)| (Observation::of(size), unordered(steps)));
    Histogram {
        series: [(Histogram::TOKENS.into(), series.collect())].into(),
        ..Histogram::default()
    }
}

fn html(report: &Report<'_>) -> String {
    let mut page = Vec::new();
    report.write_html(&mut page).unwrap();
    String::from_utf8(page).unwrap()
}

#[test]
fn every_runner_gets_the_figures_of_score_and_the_lines_of_export() {
    for (settings, figures, export) in [
        (GAUDI, 5, "-o buckets.txt --runner-path buckets.txt"),
        ("--runner vllm", 2, ""),
        ("--runner tpu --max-model-len 4096", 2, ""),
        ("--runner sglang", 3, ""),
        ("--config custom.yaml", 2, ""),
    ] {
        let sandbox = sandbox();
        sandbox
            .write("custom.yaml", "runner: custom\naxes:\n  tokens: [16, 64, 256, 1024, 2048]\n");
        sandbox.run(&format!("fit {settings} {TRAFFIC} -o fitted.yaml")).ok();
        let page = report(&sandbox, &format!("fitted.yaml {TRAFFIC}"));
        let scores = sandbox.run(&format!("score fitted.yaml {TRAFFIC} --format json")).ok().json();
        for column in 0..2 {
            let waste = 100.0 * scores[column]["waste"].as_f64().unwrap();
            assert_eq!(row(&page, "Graphs")[column], scores[column]["graphs"].to_string());
            assert_eq!(row(&page, "Waste")[column], format!("{waste:.1}%"), "{settings}");
        }
        assert_eq!(row(&page, "Coverage")[0], "proven");
        assert_eq!(row(&page, "Warm-up"), ["unknown"; 2]);
        let shell = sandbox.run(&format!("export fitted.yaml {export}")).ok().stdout;
        assert_eq!(unescaped(between(&page, "<pre>", "</pre>")[0]), shell);
        assert_eq!(page.matches("<figure>").count(), figures, "{settings}");
        assert!(
            page.contains("<b>Held out.</b>") && !page.contains("NaN") && !page.contains("speed")
        );
        assert_eq!(page, report(&sandbox, &format!("fitted.yaml {TRAFFIC}")));
    }
}

#[test]
fn a_small_case_is_drawn_and_listed_exactly() {
    let settings = Settings::new(Runner::Vllm);
    let rungs = [4, 32, 64, 512].map(Extent::Size);
    let plans = [("mine".into(), Plan::from_buckets(&settings, [("tokens", &rungs[..])]).unwrap())];
    let (stock, workload) =
        (Plan::stock(&settings).unwrap(), sizes(&[(3, 1000), (20, 100), (900, 100)]));
    let page = html(&Report { per_graph: Some(90.0), ..Report::new(&plans, &stock, &workload) });
    // Padding of 1,000 and 1,200 tokens on 5,000 real ones.
    assert_eq!(row(&page, "Waste")[0], "44.0%");
    assert_eq!(row(&page, "Warm-up"), ["6 min", "1 h 17 min"]);
    assert_eq!(row(&page, "Steps with no bucket")[0], "100 (8.3%)");
    let tips = between(between(&page, "<svg", "</svg>")[0], "<title>", "</title>");
    for tip in [
        "tokens 3: 1,000 steps",
        "tokens 897 to 900: 100 steps with no bucket",
        "rung 32: 100 steps",
        "rung 64: never used",
    ] {
        assert!(tips.contains(&tip), "no {tip:?} in {tips:?}");
    }
    let wasteful = between(between(&page, "id=\"wasteful\"", "</table>")[0], "<tr><td>", "</td>");
    assert_eq!(wasteful, ["tokens 32", "tokens 4"]);
    assert!(page.contains("<summary>tokens: 2 of 4</summary><p>64, 512</p>"));
    assert!(page.contains("lie beyond the plan"));
    assert!(page.contains("<b>in-sample</b>") && !page.contains("Held out"));
}

#[test]
fn bounded_shapes_give_a_range_and_stock_shows_its_gaps() {
    let page = report(
        &sandbox(),
        &format!(
            "{GAUDI} --no-enable-prefix-caching -e VLLM_CONTIGUOUS_PA=true {TRAFFIC} --no-curve"
        ),
    );
    assert!(row(&page, "Waste")[0].contains("% to ") && page.contains("<b>Ranges</b>"));
    assert!(row(&page, "Coverage")[0].contains("gap") && page.contains("Gap at prompt"));
    assert!(!page.contains("Waste against graphs"));
}

#[test]
fn warm_up_time_comes_from_the_flag_or_else_the_log() {
    let sandbox = fitted("--runner vllm --max-graphs 17");
    sandbox.write("server.log", "INFO 01-02 10:00:00 [gpu_model_runner.py:1] Graph capturing finished in 102 secs, took 0.50 GiB\n");
    let args = format!("fitted.yaml {TRAFFIC} --log server.log");
    assert_eq!(row(&report(&sandbox, &args), "Warm-up"), ["34 s", "1 min 42 s"]);
    assert_eq!(
        row(&report(&sandbox, &format!("{args} --per-graph 1s")), "Warm-up"),
        ["17 s", "51 s"]
    );
}

#[test]
fn names_and_settings_stay_text() {
    let page = page_with_markup();
    assert!(!page.contains("<script") && !page.contains("<img") && !page.contains("<!--"));
    assert!(unescaped(&page).contains(&format!("<th scope=\"col\">{MARKUP}</th>")));
    assert!(unescaped(between(&page, "<pre>", "</pre>")[0]).contains("</pre><script>"));
}

#[test]
fn a_huge_plan_and_workload_give_a_small_page() {
    let mut settings = Settings::new(Runner::Gaudi);
    (settings.engine.max_model_len, settings.engine.num_blocks) = (Some(131_072), Some(8192));
    let grid =
        |rows: u64, columns: u64| (0..rows * columns).map(move |i| (i / columns + 1, i % columns));
    let prompt: Vec<Extent> =
        grid(16, 1000).map(|(q, c)| Shape::new(1, 128 * q, c).into()).collect();
    let decode: Vec<Extent> =
        grid(256, 400).map(|(b, c)| Shape::new(b, 1, b + 20 * c).into()).collect();
    let plan = Plan::from_buckets(&settings, [("prompt", &prompt[..]), ("decode", &decode[..])]);
    let shapes =
        grid(250, 800).map(|(b, c)| (Observation::of(Shape::new(b, 1, b + 5 * c)), unordered(1)));
    let workload =
        Histogram { series: [("decode".into(), shapes.collect())].into(), ..Histogram::default() };
    let (plans, stock) = ([("huge".into(), plan.unwrap())], Plan::stock(&settings).unwrap());
    let page = html(&Report { curve: false, ..Report::new(&plans, &stock, &workload) });
    assert_eq!(row(&page, "Graphs")[0], "118,400");
    assert!(page.len() < 600_000, "{} bytes", page.len());

    let cells = between(between(&page, "<svg", "</svg>")[0], "<rect", " step");
    let steps =
        |cell: &&str| cell.rsplit(' ').next().unwrap().replace(',', "").parse::<u64>().unwrap();
    assert_eq!(cells.iter().map(steps).sum::<u64>(), 200_000);
}

#[test]
fn extreme_sizes_and_counts_are_drawn() {
    let stock = Plan::stock(&Settings::new(Runner::Vllm)).unwrap();
    for counts in
        [&[(1, 1)][..], &[(9000, 5)], &[(1, u64::MAX), (2, u64::MAX), (u64::MAX, 1), (7, 0)]]
    {
        let page = html(&Report::new(&[], &stock, &sizes(counts)));
        assert!(page.contains("<rect") && !page.contains("NaN") && !page.contains("inf%"));
    }
}

#[test]
fn bad_input_is_refused_and_the_old_page_stays() {
    let sandbox = fitted("--runner vllm");
    sandbox.write("report.html", "old");
    sandbox.write("empty.csv", "");
    sandbox
        .write("cut.json", "{\"format\": 1, \"runner\": \"vllm\", \"buckets\": {\"tokens\": [1, 2");
    sandbox.write("deep.json", "[".repeat(100_000));
    for (args, cause) in [
        ("fitted.yaml", "--workload"),
        ("fitted.yaml --workload empty.csv", "empty.csv"),
        ("cut.json --workload requests.csv", "cut.json"),
        ("deep.json --workload requests.csv", "deep.json"),
        ("fitted.yaml --workload requests.csv --per-graph 1e30", "per_graph"),
    ] {
        sandbox.run(&format!("report {args} -o report.html")).refused(&[cause]);
        assert_eq!(sandbox.read("report.html"), "old");
    }
}
