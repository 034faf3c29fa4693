//! An instance provider whose machines are files in one folder. Copy it, and swap the files for your cloud.
//!
//! The instance `file://a` runs while `FOLDER/a` exists. Terminating renames that to `a.terminating`, and
//! the instance is gone once the "cloud" (you) removes the file.
//!
//!     cargo run --example file_provider -- 127.0.0.1:50060 FOLDER

use std::{error::Error, io, path::PathBuf};

use sluice_proto::provider::v1::{
    GetInstanceRequest, GetInstanceResponse, State, TerminateInstanceRequest, TerminateInstanceResponse,
    provider_service_server::{ProviderService, ProviderServiceServer},
};
use tonic::{Request, Response, Status, transport::Server};

pub struct FileProvider {
    pub folder: PathBuf,
}

impl FileProvider {
    /// The instance's file while it runs, and while it terminates.
    fn files(&self, provider_id: &str) -> Result<(PathBuf, PathBuf), Status> {
        let plain =
            |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let name = (provider_id.strip_prefix("file://").filter(plain))
            .ok_or_else(|| Status::invalid_argument(format!("{provider_id:?} is not file://NAME")))?;
        Ok((self.folder.join(name), self.folder.join(format!("{name}.terminating"))))
    }

    fn state(&self, provider_id: &str) -> Result<State, Status> {
        let (running, terminating) = self.files(provider_id)?;
        // Not being able to look is an error. Saying "gone" would let a StatefulSet start a second copy.
        self.folder.read_dir().map_err(unavailable)?;
        Ok(if running.try_exists().map_err(unavailable)? {
            State::Running
        } else if terminating.try_exists().map_err(unavailable)? {
            State::Terminating
        } else {
            State::Gone
        })
    }
}

fn unavailable(error: io::Error) -> Status {
    Status::unavailable(format!("cannot reach the machines: {error}"))
}

#[tonic::async_trait]
impl ProviderService for FileProvider {
    async fn get_instance(
        &self,
        request: Request<GetInstanceRequest>,
    ) -> Result<Response<GetInstanceResponse>, Status> {
        let state = self.state(&request.get_ref().provider_id)?;
        Ok(Response::new(GetInstanceResponse { state: state.into() }))
    }

    async fn terminate_instance(
        &self,
        request: Request<TerminateInstanceRequest>,
    ) -> Result<Response<TerminateInstanceResponse>, Status> {
        let provider_id = &request.get_ref().provider_id;
        if self.state(provider_id)? == State::Running {
            let (running, terminating) = self.files(provider_id)?;
            std::fs::rename(running, terminating).map_err(unavailable)?;
        }
        Ok(Response::new(TerminateInstanceResponse { state: self.state(provider_id)?.into() }))
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let (address, folder) = args.next().zip(args.next()).ok_or("usage: file_provider ADDRESS FOLDER")?;
    let provider = ProviderServiceServer::new(FileProvider { folder: folder.into() });
    Ok(Server::builder().serve(address.parse()?, provider).await?)
}
