//! The flags and files of the command itself.

use crate::support::Sandbox;

#[test]
fn faults_name_their_file_or_flag() {
    let sandbox = Sandbox::new();
    sandbox.write("r.csv", "timestamp,input_length,output_length\n0,10,2\n");
    sandbox.write("c.yaml", "engine:\n  max_num_sqes: 8\n");
    sandbox.write("run.sh", "\nvllm serve m --block-size $B\n");
    let run = |options: &str| sandbox.run(&format!("replay r.csv {options}"));
    run("--config c.yaml").refused(&["c.yaml", "line 2", "did you mean max_num_seqs?"]);
    run("--env-file run.sh").refused(&["run.sh: line 2", "-e B=VALUE"]);
    run("--log run.sh").refused(&["run.sh", "no start-up line"]);
    run("--max-num-seqs -1").refused(&["--max-num-seqs", "whole number"]);
    run("--prefix-caching=maybe").refused(&["true or false"]);
    run("-e B").refused(&["NAME=VALUE"]);
    run("-e VLLM_BUCKETING_FROM_FILE=/c/b.txt").refused(&["/c/b.txt", "--bucket-file"]);
}
