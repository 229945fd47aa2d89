//! Any bytes from a guest go through the frame decoder, the reply and the classifier.

use sandbox_core::{Request, Sandbox};

use crate::{block_on, replay::Replay};

pub fn check(bytes: &[u8]) {
    let image = sandbox_core::Image::named("none");
    let sandbox = Sandbox::builder(Replay(bytes.into())).image(image).warm(0).build().unwrap();
    let request = Request::new("").max_output_chars(8).on_output(|_| ());
    let run = block_on(sandbox.run(request)).unwrap();
    assert!(!serde_json::to_string(&run).unwrap().contains('\n'));
    assert_eq!(run.ok(), run.error().is_none());
    assert!(run.files().iter().all(|file| !file.path().split('/').any(|part| part == "..")));
}
