//! Building images: on a base from a registry, on the fallback, and with packages of one's own.

use std::fs;

use atlas_tests::{
    cli::{self, atlas},
    engine::{TestImage, docker},
    needs_engine, needs_variable, unique,
};
use sandbox_core::{Image, Recipe, Request, Sandbox};
use sandbox_docker::Docker;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::path};

/// Makes a registry on loopback serve a local image as `base:latest`.
async fn publish(registry: &MockServer, image: &str) {
    let inspected: Value = serde_json::from_str(&docker(&["inspect", image]).await).unwrap();
    let layers = inspected[0]["RootFS"]["Layers"].as_array().unwrap();
    let settings = json!({
        "architecture": inspected[0]["Architecture"],
        "os": "linux",
        "config": inspected[0]["Config"],
        "rootfs": {"type": "layers", "diff_ids": layers},
    })
    .to_string();
    let folder = tempfile::tempdir().unwrap();
    let archive = folder.path().join("image.tar");
    docker(&["save", "-o", archive.to_str().unwrap(), image]).await;
    assert!(
        std::process::Command::new("tar")
            .current_dir(&folder)
            .arg("-xf")
            .arg(&archive)
            .status()
            .unwrap()
            .success()
    );
    let saved: Value =
        serde_json::from_slice(&fs::read(folder.path().join("manifest.json")).unwrap()).unwrap();

    let serve = async |kind: &str, blob: Vec<u8>| {
        let hex: String = Sha256::digest(&blob).iter().map(|byte| format!("{byte:02x}")).collect();
        let entry = json!({"mediaType": format!("application/vnd.docker.{kind}"), "size": blob.len(), "digest": format!("sha256:{hex}")});
        let reply = ResponseTemplate::new(200).set_body_bytes(blob);
        Mock::given(path(format!("/v2/base/blobs/sha256:{hex}")))
            .respond_with(reply)
            .mount(registry)
            .await;
        entry
    };
    let mut entries = Vec::new();
    for layer in saved[0]["Layers"].as_array().unwrap() {
        entries.push(
            serve(
                "image.rootfs.diff.tar",
                fs::read(folder.path().join(layer.as_str().unwrap())).unwrap(),
            )
            .await,
        );
    }
    let kind = "application/vnd.docker.distribution.manifest.v2+json";
    let config = serve("container.image.v1+json", settings.into()).await;
    let manifest =
        json!({"schemaVersion": 2, "mediaType": kind, "config": config, "layers": entries});
    let reply = ResponseTemplate::new(200).set_body_raw(manifest.to_string(), kind);
    Mock::given(wiremock::matchers::path_regex("^/v2/(base/manifests/.*)?$"))
        .respond_with(reply)
        .mount(registry)
        .await;
}

#[tokio::test]
async fn a_registry_fault_does_not_leave_the_user_on_the_fallback() {
    let plain = needs_variable!("ATLAS_TEST_PLAIN_IMAGE");
    // Only a Debian host can make the fallback.
    let system = fs::read_to_string("/etc/os-release").unwrap_or_default();
    if !atlas_tests::is_present("a Debian host", system.contains("\nID=debian")) {
        return;
    }
    let registry = MockServer::start().await;
    let base = TestImage(format!("{}/base:latest", registry.address()));
    let command = async |arguments: &[&str]| {
        let mut command = atlas(arguments);
        cli::finish(
            command.env("ATLAS_SANDBOX_BASE", &base.0).env_remove("ATLAS_SANDBOX_NO_PULL"),
            "",
        )
        .await
        .success()
    };
    let python = ["run", "-c", "import sys; sys.executable"];

    // Two first runs at once, while the registry has nothing.
    let (first, second) = tokio::join!(command(&python), command(&python));
    assert_eq!([first.json(), second.json()], ["/usr/bin/python3"; 2]);
    let said = first.stderr + &second.stderr;
    assert!(said.contains("The pull failed") && said.contains("on packages of Debian"), "{said}");
    assert_eq!(said.matches("Built ").count(), 1, "{said}");
    assert_eq!(command(&python).await.stderr, "", "a pull that has just failed is not tried again");
    let _fallback = TestImage(
        docker(&["inspect", "-f", "{{.Id}}", command(&["image", "python"]).await.stdout.trim()])
            .await,
    );

    publish(&registry, &plain).await;
    let rebuilt = command(&["image", "python"]).await;
    let _image = TestImage(rebuilt.stdout.trim().into());
    assert!(rebuilt.stderr.contains(&format!("on {}", base.0)), "{rebuilt:?}");
    let code = "import json, os, socket, sys\n[sys.executable, os.path.exists(json.__cached__), socket.gethostbyname('localhost')]";
    assert_eq!(
        command(&["run", "-c", code]).await.json(),
        json!(["/usr/local/bin/python3", true, "127.0.0.1"])
    );
}

#[tokio::test]
async fn a_changed_recipe_is_rebuilt() {
    needs_engine!();
    let docker = Docker::connect().await.unwrap();
    for _ in 0..2 {
        let text = unique("text");
        let image = Image::from(Recipe::new("test").file("/opt/a b", &text));
        let sandbox =
            Sandbox::builder(docker.clone()).image(image.clone()).warm(0).build().unwrap();
        let run = sandbox.run(Request::new("open('/opt/a b').read()")).await.unwrap();
        assert_eq!(run.result::<String>().unwrap(), text);
        sandbox.shutdown().await;
        drop(TestImage(docker.prepare(&image).await.unwrap().name().into()));
    }
}

#[tokio::test]
async fn one_command_makes_an_image_with_ones_own_packages() {
    needs_engine!();
    let image = TestImage(unique("atlas-test/own"));
    cli::run(&["image", "python", "--pip", "six==1.16.0", "--tag", &image.0]).await.success();
    let run = cli::run(&["run", "--image", &image.0, "-c", "import six; six.__version__"]).await;
    assert_eq!(run.success().json(), "1.16.0");
    cli::run(&["image", "python", "--pip=-r/etc/passwd"])
        .await
        .refused(2, &["is not a package"])
        .await;
}
