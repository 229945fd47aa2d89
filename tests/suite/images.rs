//! Building images: on a base from a registry, on the fallback, and with packages of one's own.

use std::fs;

use atlas_tests::{
    cli::{self, atlas},
    engine::{TestImage, docker},
    needs_engine, needs_variable,
    proxy::Proxy,
    unique,
};
use sandbox_core::{Image, Recipe, Request, Sandbox};
use sandbox_docker::Docker;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use wiremock::{
    Mock, MockServer, ResponseTemplate,
    matchers::{header, path, path_regex},
};

use crate::{exec::on_host, workspace::MAKE_WHEEL};

/// `user:password`, in base64.
const LOGIN: &str = "dXNlcjpwYXNzd29yZA==";

/// Makes a registry on loopback serve a local image as `base:latest`, to those who log in.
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
    let index = || Mock::given(path_regex("^/v2/(base/manifests/.*)?$"));
    let login = header("authorization", format!("Basic {LOGIN}"));
    index().and(login).respond_with(reply).mount(registry).await;
    let challenge = ResponseTemplate::new(401).insert_header("www-authenticate", "Basic realm=a");
    index().respond_with(challenge).mount(registry).await;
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
    let config = tempfile::tempdir().unwrap();
    let host = docker(&["context", "inspect", "-f", "{{.Endpoints.docker.Host}}"]).await;
    let command = async |arguments: &[&str]| {
        let mut command = atlas(arguments);
        command.env("DOCKER_CONFIG", config.path()).env("DOCKER_HOST", &host);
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
    assert!(command(&["image", "python"]).await.stderr.contains("The pull failed"));
    let logins = json!({"auths": {registry.address().to_string(): {"auth": LOGIN}}});
    fs::write(config.path().join("config.json"), logins.to_string()).unwrap();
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

#[tokio::test]
async fn an_image_is_built_on_ones_own_from_requirements_and_wheels() {
    let plain = needs_variable!("ATLAS_TEST_PLAIN_IMAGE");
    let folder = tempfile::tempdir().unwrap();
    let make = ["exec", "--image", &plain, "--out", "wheels", "python3", "-c", MAKE_WHEEL];
    cli::finish(atlas(&make).current_dir(&folder), "").await.success();
    // As PowerShell saves it.
    let files = r"mkdir needs; printf 'six==1.16.0  # why\n-r all.txt\n' > needs/base.txt
        printf -- '-r base.txt\r\n../wheels/native-1.0-py3-none-any.whl\r\n' | iconv -t utf-16 > needs/all.txt
        echo '-e .' > needs/bad.txt";
    on_host(folder.path(), files).await;
    let image = async |arguments: &[&str]| {
        cli::finish(atlas(&[&["image"], arguments].concat()).current_dir(&folder), "").await
    };
    let own = TestImage(unique("atlas-test/own"));
    let built = image(&[&plain, "-r", "needs/all.txt", "--tag", &own.0]).await.success();
    assert!(built.stderr.contains("Step 1/"), "{built:?}");
    let code = "import native, six, socket, sys\n[sys.prefix, six.__version__, socket.gethostbyname('localhost')]";
    let run = cli::run(&["run", "--image", &own.0, "-c", code]).await.success();
    assert_eq!(run.json(), json!(["/usr/local", "1.16.0", "127.0.0.1"]));

    image(&["dev", "-r", "needs/bad.txt"]).await.refused(2, &["bad.txt", "pip wheel"]).await;
    image(&["dev", "-r", "none.txt"]).await.refused(2, &["none.txt"]).await;
    image(&["dev", "--pip", "./none.whl"]).await.refused(2, &["none.whl", "check the path"]).await;
    image(&["atlas-test/none"]).await.refused(2, &["no image"]).await;
}

#[tokio::test]
async fn an_image_of_ones_own_named_dev_is_the_one_that_is_used() {
    let plain = needs_variable!("ATLAS_TEST_PLAIN_IMAGE");
    let proxy = Proxy::start().await;
    proxy.alias_image("dev", &plain);
    let mut command =
        atlas(&["run", "--image", "dev", "-c", "import shutil; [shutil.which('git')]"]);
    assert_eq!(cli::finish(&mut command, "").await.success().json(), json!(["/usr/bin/git"]));
    let own = cli::finish(command.env("DOCKER_HOST", proxy.host()), "").await;
    assert_eq!(own.success().json(), json!([null]));
}

#[tokio::test]
async fn a_rebuild_runs_every_step_again_and_one_that_fails_keeps_the_old_image() {
    let base = needs_variable!("ATLAS_TEST_PLAIN_IMAGE");
    let (engine, check) = (Docker::connect().await.unwrap(), MockServer::builder().start().await);
    let ask = format!("import urllib.request as r; r.urlopen('{}/?{}')", check.uri(), unique("a"));
    let image = Recipe::based_on(&base).command(["python3", "-c", &ask]).into();
    Mock::given(path("/"))
        .respond_with(ResponseTemplate::new(200))
        .up_to_n_times(2)
        .mount(&check)
        .await;
    let name = engine.prepare(&image).await.unwrap().name().to_owned();
    let id = async || docker(&["inspect", "--format", "{{.Id}}", &name]).await;
    let old = id().await;
    engine.rebuild(&image).await.unwrap();
    let new = id().await;
    let (failed, kept) = (engine.rebuild(&image).await, id().await);
    let remaining = docker(&["images", "--all", "--quiet", "--no-trunc"]).await;
    docker(&["rmi", &name]).await;
    assert!(failed.unwrap_err().to_string().contains("404"));
    assert!(old != new && kept == new && !remaining.contains(old.trim()));
}
