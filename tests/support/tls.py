"""A cluster under mutual TLS."""

from contextlib import ExitStack, contextmanager, redirect_stdout

import grpc

from samegrain.cli.admin import certs as certs_command
from samegrain.client import connect
from samegrain.errors import PermissionDenied
from samegrain.rpc.auth.certificates import Authority, write_credentials
from samegrain.rpc.client.channels import SERVER_NAME
from tests.support.services import up


def allowed(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except PermissionDenied:
        return False
    return True


class Certs:
    """The folder that `samegrain certs init` makes."""

    def __init__(self, folder):
        with redirect_stdout(None):
            certs_command.init(folder)
        self.folder, self.authority = folder, Authority.read(folder)

    def service(self, role):
        return self.folder / "services" / role

    def user(self, name):
        folder = self.folder / "clients" / name
        if not folder.exists():
            write_credentials(self.authority.issue_user(name), folder)
        return folder

    def channel(self, address, credentials=None):
        """A plain channel that trusts the CA, and presents `credentials` if there are any."""
        own = (credentials.key, credentials.certificate) if credentials else ()
        options = [("grpc.ssl_target_name_override", SERVER_NAME), ("grpc.use_local_subchannel_pool", 1)]
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(self.authority.certificate, *own), options)


class SecureCluster:
    def __init__(self, running, certs, closing):
        self.address, self.log, self.certs, self._closing = running.address, running.log, certs, closing
        self.admin = self.client("admin")

    def client(self, name):
        return self._closing.enter_context(connect(self.address, certs=self.certs.user(name)))


@contextmanager
def secure_cluster(folder, **flags):
    certs = Certs(folder / "certs")
    with up(folder / "home", certs=certs.folder, workers=1, **flags) as running, ExitStack() as closing:
        yield SecureCluster(running, certs, closing)
