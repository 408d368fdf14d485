use serde_json::{Value, json};

use crate::support::Sandbox;

#[test]
fn the_default_traces_the_host_alone() {
    let sandbox = Sandbox::new();
    let shell = sandbox.run("profile config -o prof.json").ok().stdout;
    let config: Value = serde_json::from_str(&sandbox.read("prof.json")).unwrap();
    let (host, device) = (&config["Plugins"][0], &config["Plugins"][1]);
    assert_eq!((&host["lib"], &host["enable"]), (&json!("libhost_profiler.so"), &json!(true)));
    assert_eq!((&device["name"], &device["enable"]), (&json!("HwTrace"), &json!(false)));
    assert_eq!(host["values"]["api_group"]["SYNAPSE"], json!({"value": false}));
    assert_eq!(device["values"]["generalOptions"]["traceBufferSize"]["value"], "0x8000000");
    for part in
        ["HABANA_PROF_CONFIG=/", "/prof.json\n", "HABANA_PROFILE=1", "VLLM_PROFILER_ENABLED=full"]
    {
        assert!(shell.contains(part), "{shell}");
    }
}

#[test]
fn switches_turn_on_the_device_and_api_groups() {
    let run = Sandbox::new().run("profile config --hardware-trace --api-group HCCL,synapse").ok();
    let plugins = &run.json()["Plugins"];
    let groups =
        json!({"HCCL": {"value": true}, "HLTHUNK": {"value": false}, "SYNAPSE": {"value": true}});
    assert_eq!(
        (&plugins[0]["values"]["api_group"], &plugins[1]["enable"]),
        (&groups, &json!(true))
    );
    assert!(run.stderr.contains("export HABANA_PROFILE=1"));
    Sandbox::new().run("profile config --api-group nccl").refused(&["hccl, hlthunk or synapse"]);
}

#[test]
fn paths_stay_text() {
    let run = Sandbox::new()
        .run("profile config -o p.json --runner-path /c/p.json --trace-dir '$(date) x'")
        .ok();
    assert!(run.stdout.contains("HABANA_PROF_CONFIG=/c/p.json\n"), "{run:?}");
    assert!(run.stdout.contains("VLLM_TORCH_PROFILER_DIR='$(date) x'\n"), "{run:?}");
}
