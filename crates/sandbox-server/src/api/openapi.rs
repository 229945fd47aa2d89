//! What the document says of every route.

use utoipa::{
    OpenApi,
    openapi::{
        self, Content, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};

use crate::problem::Problem;

const REFUSALS: [(&str, &str); 10] = [
    ("400", "The request is not acceptable. Do not send it again as it is."),
    ("401", "The token is missing or wrong."),
    ("403", "The request came from a web page."),
    ("404", "There is no such workspace, call or file."),
    ("405", "The route does not take this method."),
    ("409", "A call failed inside the workspace, which still works. `errno` says why."),
    ("410", "The workspace's container is gone."),
    ("413", "The request, or the file that it asks for, is too large."),
    ("429", "The server is busy, and did nothing. Send the request again."),
    ("503", "The engine or the image is at fault, or the server is shutting down."),
];

#[derive(OpenApi)]
#[openapi(info(title = "atlas-sandbox"), components(schemas(Problem)))]
struct Document;

pub(crate) fn start() -> openapi::OpenApi {
    Document::openapi()
}

/// Adds the token and the refusals, to each route that the document has so far.
pub(crate) fn guarded(mut document: openapi::OpenApi) -> openapi::OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    for path in document.paths.paths.values_mut() {
        let operations = [&mut path.get, &mut path.post, &mut path.put, &mut path.delete];
        for operation in operations.into_iter().flatten() {
            operation.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
            for (code, meaning) in REFUSALS {
                let problem = Content::new(Some(Ref::from_schema_name("Problem")));
                let response = ResponseBuilder::new()
                    .description(meaning)
                    .content("application/json", problem);
                operation.responses.responses.insert(code.into(), response.into());
            }
        }
    }
    document
}
