//! Any bytes from a guest go through the frame decoder, the reply and the classifier.
#![no_main]

use std::io::Cursor;

use sandbox_core::{
    Backend, Error, Request, Sandbox,
    backend::{Control, Ending, Launch, Process},
};

const FACTS: &[u8] = br#"{"pid":1,"uid":1,"capabilities":false,"no_new_privileges":true,"seccomp":true,
"read_only_root":true,"no_exec_scratch":true,"scratch_bytes":1,"network":false,"memory_bytes":1,"pids":1,"cpu_quota":1}"#;

#[derive(Debug)]
struct Replay(Vec<u8>);

#[async_trait::async_trait]
impl Backend for Replay {
    async fn launch(&self, _: &Launch) -> Result<Process, Error> {
        let said = [b"\0atlas-guest\0r", &(FACTS.len() as u32).to_be_bytes()[..], FACTS, &self.0];
        Ok(Process::new(tokio::io::sink(), Cursor::new(said.concat()), Replay(Vec::new())))
    }

    fn cpus(&self) -> usize {
        1
    }
}

#[async_trait::async_trait]
impl Control for Replay {
    async fn kill(&mut self) {}

    async fn ending(&self) -> Ending {
        Ending::default()
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let image = sandbox_core::Image::named("none");
    let sandbox = Sandbox::builder(Replay(bytes.into())).image(image).warm(0).build().unwrap();
    let request = Request::new("").max_output_chars(8).on_output(|_| ());
    let run = runtime.block_on(sandbox.run(request)).unwrap();
    assert!(!serde_json::to_string(&run).unwrap().contains('\n'));
    assert_eq!(run.ok(), run.error().is_none());
    assert!(run.files().iter().all(|file| !file.path().split('/').any(|part| part == "..")));
});
