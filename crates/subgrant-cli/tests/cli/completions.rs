use std::process::Command;

use crate::sandbox::Sandbox;

#[test]
fn bash_completes_a_flag() {
    let script = Sandbox::new().run(&["completions", "bash"]).out;
    let press_tab = r#"
        COMP_WORDS=(subgrant verify --pu) COMP_CWORD=2
        _subgrant subgrant --pu verify
        echo "${COMPREPLY[@]}""#;
    let sandbox = Sandbox::new();
    sandbox.write("try.bash", script + press_tab);
    let printed = Command::new("bash").arg(sandbox.path("try.bash")).output().unwrap().stdout;
    assert_eq!(printed, b"--pubkey\n");
}
