//! Each form of launch script.

use padplan::Runner;

use crate::{reads, refuses};

const BOTH: &str = "max_num_seqs=8 VLLM_PROMPT_BS_BUCKET_MAX=4";

/// Short names keep the scripts readable.
fn long(script: &str) -> String {
    script.replace("VAR", "VLLM_PROMPT_BS_BUCKET_MAX").replace("--seqs", "--max-num-seqs")
}

#[track_caller]
fn all_read_as(expected: &str, scripts: &[&str]) {
    for script in scripts {
        reads(&long(script), &[], expected);
    }
}

#[test]
fn env_files() {
    all_read_as(
        "VLLM_PROMPT_BS_BUCKET_MAX=4",
        &[
            "VAR=4",
            "# note\r\n\r\n  VAR=\"4\" # four\r\nHF_TOKEN=secret\r\nMODEL\r\n",
            "export A=1 VAR='4';",
            "VAR = 4",
            "N=4\nVAR=${N}",
            "VAR=2\rVAR=4\r",
            "FROM image\nENV VAR=4",
            "ENV VAR 4",
            "set VAR=4",
            "```bash\n$ export VAR=4\n```",
            "VAR=4 ./start.sh",
            "VAR=4\nexit 0",
        ],
    );
    for broken in [
        "VAR: 4",
        "VAR 4",
        "VAR= 4",
        "export VAR = 4",
        "VAR='4",
        "- VAR=4)",
        "$env:VAR=\"4\"",
        "VAR=4\0",
    ] {
        refuses(&long(&format!("A=1\n{broken}\n")), &[], &["run.sh: line 2"]);
    }
}

#[test]
fn ways_to_start_a_server() {
    all_read_as(
        BOTH,
        &[
            "VAR=4 vllm serve $MODEL --seqs 8",
            "export VAR=4\nexec /opt/venv/bin/vllm serve \"${MODEL}\" \\\n  --max_num_seqs=8 --port $(pick_port)",
            "nohup env VAR=4 numactl -N 0 vllm serve m --seqs 8 > log 2>&1 &",
            "(VAR=4 vllm serve m --seqs 8 2>&1 | tee -a \"log_$(date +%s)\") &\nwait $!",
            "cd /work && export VAR=4 && uv run vllm serve m --seqs 8 || exit 1",
            "pip install . && export VAR=4 && vllm serve m --seqs 8",
            "VAR=4 python3 -m vllm.entrypoints.openai.api_server --model m --seqs 8",
            "VAR=4 vllm serve <model name> --seqs 8",
            "export VAR=4\nvllm serve m --seqs 2 --seqs 8\nexport VAR=9",
            "export VAR=4\nset -- --seqs 8",
            "export VAR=4\nset -- --seqs 8\nvllm serve m \"$@\"",
            "ssh host 'VAR=4 vllm serve m --seqs 8'",
            "N=8\nssh host bash <<EOF\nexport VAR=4\nvllm serve m --seqs $N\nEOF",
            "cat > go.sh <<-'END'\n\tN=8\n\tVAR=4 vllm serve m --seqs $N\n\tEND\nchmod +x go.sh\nbash go.sh",
            "CMD=\"VAR=4 vllm serve $MODEL \\\n --seqs 8\"\neval \"$CMD &\"",
            "# what to give the runner\nexport VAR=4\nunset VLLM_MERGED_PREFILL\n--seqs 8",
        ],
    );
}

#[test]
fn containers() {
    all_read_as(
        BOTH,
        &[
            "docker run -it --rm \\\n  --env VAR=4 \\\n  -e HF_TOKEN=$HF_TOKEN \\\n  $IMAGE vllm serve m --seqs 8",
            "docker run -it \\ --env VAR=4 \\ -p 8000:8000 \\ image \\ --model m \\ --seqs 8",
            "docker run --env=VAR=4\\ --rm image --seqs=8",
            "sudo podman run -dp 80:8000 -eVAR=4 <image name> m -ep --seqs 8",
            "export VAR=4\ndocker run $DOCKER_ARGS -e VAR image --seqs 8",
            "ID=$(docker run -d -e VAR=4 --entrypoint /bin/bash image -c \"vllm serve m --seqs 8\")",
            "docker run -d --name $NODE -e VAR=4 image sleep infinity\ndocker exec -d $NODE bash -lc 'vllm serve m --seqs 8 > log'",
            "ENVS=(-e VAR=4)\ndocker run \"${ENVS[@]}\" image python -c 'print(1)'\ndocker run \"${ENVS[@]}\" image --seqs 8",
        ],
    );
    let outside = reads(&long("export VAR=4\ndocker run image --seqs 8"), &[], "max_num_seqs=8");
    assert!(outside.notes[0].starts_with("run.sh:1: VLLM_PROMPT_BS_BUCKET_MAX is left out"));
}

#[test]
fn the_entry_point_of_the_gaudi_image_makes_flags_of_variables() {
    let expected = "max_num_seqs=8 max_model_len=2048 prefix_caching=false VLLM_CONTIGUOUS_PA=true";
    for script in [
        "MODEL=m MAX_MODEL_LEN=2048 MAX_NUM_SEQS=8 ENABLE_PREFIX_CACHING=False \\\ndocker compose up",
        "docker run -e MODEL=$MODEL -e MAX_MODEL_LEN=2048 -e ENABLE_PREFIX_CACHING=0 \
         -e MAX_NUM_BATCHED_TOKENS=9 -e 'EXTRA_ARGS=--max-num-seqs 8' image",
    ] {
        assert!(reads(script, &[], expected).notes[0].contains("DRY_RUN=1"));
    }
    assert!(reads("docker run image", &["MAX_NUM_SEQS=8"], "max_num_seqs=8").notes.is_empty());
    reads("MAX_MODEL_LEN=2048\nvllm serve m", &[], "");
}

#[test]
fn text_and_clients_are_not_servers() {
    let script = "printf \"\\nvllm serve $M --seqs $N \\\n\"\necho vllm serve m --seqs 1\n\
        pkill -f \"vllm serve\" || true\ncat <<EOF\nusage: vllm serve --seqs 2 (it's easy)\nEOF\n\
        # vllm serve m --seqs 3\nVAR=4 vllm serve m --seqs 8 &\n\
        VAR=5 vllm bench serve --max-model-len 5\ndocker run image vllm bench serve --max-model-len 6\n\
        python bench.py --seqs 7";
    reads(&long(script), &[], BOTH);
}

#[test]
fn values_are_followed_through_the_script() {
    all_read_as(
        BOTH,
        &[
            "ARGS='--port 1'\nARGS+=\" --seqs 8\"\nVAR=4 vllm serve m $ARGS",
            "args=(\n  --served-model-name 'a b' # why\n)\nargs+=(--seqs 8)\nVAR=4 vllm serve \"${args[@]}\"",
            "cmd=(vllm serve m --seqs 8)\nVAR=4 \"${cmd[@]}\"",
            "start() {\n local n=$1\n shift\n vllm serve m --seqs $n \"$@\"\n}\nVAR=4 start 8 --port 1",
            "function start { VAR=4 vllm serve m --seqs 8; }\n\"$@\"",
            "N=8\nf() { local N=1; }\nf\n(N=2)\nN=3 true\nN=4 | cat\nVAR=4 vllm serve m --seqs $N",
            "f() { N=8; local N=1; }\nf\nVAR=4 vllm serve m --seqs $N",
            "N=8\nf() { [ -f x ] && return; local N; N=1; }\nf\nVAR=4 vllm serve m --seqs $N",
            "MODE=big\nif [ \"$MODE\" = small ]; then N=1; elif [[ $MODE == big ]]; then N=8; else N=2; fi\nVAR=4 vllm serve m --seqs $N",
            "MODE=b\ncase $MODE in a) N=1;; b|c) N=8;; *) N=2;; esac\nVAR=4 vllm serve m --seqs $N",
            "N=8\nif [ -z \"$TOKEN\" ]; then N=1; exit 1; fi\nVAR=4 vllm serve m --seqs $N",
            "A='--seqs 8'\nif [ $ASYNC -gt 0 ]; then A+=' --async-scheduling'; fi\nVAR=4 vllm serve m $A",
            "for port in 1 2; do VAR=4 vllm serve m --port $port --seqs 8 & done",
        ],
    );
}

#[test]
fn a_needed_value_in_doubt_names_its_line_and_the_advice_lifts_it() {
    for (script, variable) in [
        ("true\nvllm serve m --seqs $N", "N=8"),
        ("true\nvllm serve m --seqs ${N:-16}", "N=8"),
        ("true\nN=${N:-16}\nvllm serve m --seqs \"$N\"", "N=8"),
        ("true\nN=${1:-16}\nvllm serve m --seqs=$N", "N=8"),
        ("true\nN=$((4 * 4))\nvllm serve m --seqs $N", "N=8"),
        ("true\nN=`nproc`\nvllm serve m --seqs $N", "N=8"),
        ("N=1\n((N++))\nvllm serve m --seqs $N", "N=8"),
        ("N=1\nread -r N\nvllm serve m --seqs $N", "N=8"),
        ("N=1\nif grep -q x f; then N=2; fi\nvllm serve m --seqs $N", "N=8"),
        ("N=1\n[ -f big ] && N=2\nvllm serve m --seqs $N", "N=8"),
        (
            "N=1\nwhile [ $# -gt 0 ]; do case $1 in -n) N=$2; shift;; esac; shift; done\nvllm serve m --seqs $N",
            "N=8",
        ),
        (
            "N=2\nfor i in a b; do N=1; test -f $i && break; N=2; done\nvllm serve m --seqs $N",
            "N=8",
        ),
        ("N=1\nf() { [ -f x ] && return; N=2; }\nf\nvllm serve m --seqs $N", "N=8"),
        ("true\nfor N in 1 2; do vllm serve m --seqs $N; done", "N=8"),
        ("A=\nif [ -f big ]; then A+=' --seqs 2'; fi\nvllm serve m $A", "A=--max-num-seqs 8"),
        ("A=()\n[ -f big ] && A+=(--seqs 2)\nvllm serve m \"${A[@]}\"", "A=--max-num-seqs=8"),
        ("true\nvllm serve m ${A:---seqs 2}", "A=--max-num-seqs 8"),
        ("true\nvllm serve m ${N:+--seqs $N}", "N=8"),
    ] {
        let (script, advice) =
            (long(script), format!("-e {}=VALUE or --max-num-seqs", &variable[..1]));
        refuses(&script, &[], &["run.sh: line 2: --max-num-seqs", &advice]);
        reads(&script, &[variable], "max_num_seqs=8");
        reads(&script, &["--max-num-seqs=8"], "max_num_seqs=8");
    }
    for script in [
        "export VAR=${VAR:-2}",
        ": ${VAR:=2}",
        "[ -f x ] && export VAR=2",
        "docker run -e VAR=$(nproc) image",
    ] {
        refuses(&long(script), &[], &["line 1", "-e VLLM_PROMPT_BS_BUCKET_MAX=VALUE"]);
        reads(&long(script), &[&long("VAR=4")], &long("VAR=4"));
    }
    let maybe_local =
        "A=\nf() { [ -f x ] && local A; A+=' --max-num-seqs 2'; }\nf\nvllm serve m $A";
    refuses(maybe_local, &[], &["line 2", "condition"]);
    let either = "if [ -f x ]; then F=--enable-prefix-caching; else F=--no-enable-prefix-caching; fi\nvllm serve m \"$F\"";
    refuses(either, &[], &["line 1", "prefix-caching"]);
}

#[test]
fn a_given_variable_decides_conditions_and_can_be_added_to() {
    let script = long("if [ \"$BIG\" = 1 ]; then A+=' --seqs 8'; fi\nvllm serve m $A");
    reads(&script, &["BIG=1", "A=--block-size 16"], "max_num_seqs=8 block_size=16");
    reads(&script, &["BIG=0"], "");
}

#[test]
fn what_is_out_of_sight_gets_a_note() {
    let notes = |script: &str| reads(&long(script), &[], BOTH).notes.join("\n");
    assert_eq!(notes("VAR=4 vllm serve $MODEL --port $PORT --seqs 8"), "");
    assert!(notes("VAR=4 vllm serve m --seqs 8 $EXTRA_ARGS").contains("-e EXTRA_ARGS=VALUE"));
    assert!(
        notes("source env.sh\nVAR=4 vllm serve m --seqs 8")
            .contains("run.sh:1: env.sh is not read")
    );
    assert!(notes("VAR=4 vllm serve --config c.yaml --seqs 8").contains("c.yaml is not read"));
    assert!(notes("VAR=4\nvllm serve m --seqs 8").contains("only if it is exported"));
    assert!(
        notes("VAR=4 vllm serve m --seqs 8\n  --block-size 16").contains("run.sh:2: --block-size")
    );
}

#[test]
fn two_servers_must_agree() {
    let script = long("vllm serve m --seqs 8 --port 1 &\nvllm serve m --seqs 16 --port 2");
    refuses(
        &script,
        &[],
        &["two servers differ", "max_num_seqs is 8 at run.sh:1 and 16 at run.sh:2"],
    );
    reads(&script, &["--max-num-seqs=4"], "max_num_seqs=4");
    refuses(&long("VAR=4 vllm serve m &\nvllm serve m"), &[], &["two servers differ", "not set"]);
    refuses("vllm serve m &\nsglang serve m", &[], &["two servers differ"]);
}

#[test]
fn each_value_has_its_line() {
    let settings =
        reads(&long("#!/bin/sh\nexport VAR=4\nvllm serve m \\\n --seqs 8"), &[], BOTH).settings;
    assert_eq!(Vec::from_iter(settings.sources.values()), ["run.sh:2", "run.sh:4"]);
}

#[test]
fn the_runner_is_hinted_only_when_it_is_plain() {
    for (script, runner) in [
        ("python -m sglang.launch_server --model-path m", Some(Runner::Sglang)),
        ("PT_HPU_LAZY_MODE=0 vllm serve m", Some(Runner::Gaudi)),
        ("PT_HPU_LAZY_MODE=0 TPU_NAME=a vllm serve m", None),
        ("vllm serve m", None),
    ] {
        assert_eq!(reads(script, &[], "").settings.runner, runner, "{script}");
    }
}

#[test]
fn work_and_nesting_are_bounded() {
    for opener in ["(", "$(", "{ ", "\"$(", "${a:-", "if ", "a=(", "f() "] {
        refuses(&opener.repeat(50_000).replace("((", "( ( "), &[], &["line 1", "nested"]);
    }
    refuses(&format!("A=x\n{}", "A=$A$A\n".repeat(60)), &[], &["repeats too much"]);
    refuses(&"a ".repeat(600_000), &[], &["run.sh", "words in a script"]);
    refuses("A='eval $A'\neval $A", &[], &["nested"]);
    let calls: String = (0..24).map(|n| format!("f{n}() {{ f{0}; f{0}; }}\n", n + 1)).collect();
    refuses(&format!("{calls}f0"), &[], &["repeats too much"]);
}
