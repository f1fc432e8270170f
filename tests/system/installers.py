"""Real package managers, each with a small project to install."""

import json
import os

from lab import builds, clients
from lab.registries import CONFIG

NAMES = {
    "go": ("x.test/App", "x.test/lib"),
    "maven": ("org.lab:app", "org.lab:lib"),
    "npm": ("app", "@lab/lib"),
}
PURLS = {
    "go": "pkg:golang/x.test/lib@v",
    "maven": "pkg:maven/org.lab/lib@",
    "npm": "pkg:npm/%40lab/lib@",
}
EXTENSION = "<build><extensions><extension>{}</extension></extensions></build>"
PROJECT = {
    "pyproject.toml": '[project]\nname = "me"\nversion = "0"\ndependencies = ["app"]\n'
    'requires-python = ">=3.8"\n',
    "package.json": '{"name": "me", "license": "MIT", "dependencies": {"app": "*"}}',
    "Cargo.toml": '[package]\nname = "me"\nversion = "0.1.0"\n[dependencies]\napp = "*"\n',
    "src/lib.rs": "",
    "go.mod": "module me\n",
    "pom.xml": builds.pom(
        "me:me", "1", [], EXTENSION.format(builds.maven_coordinates("org.lab:app", "[1,)"))
    ).decode(),
}
# For each client: its ecosystem, its install command, and the lockfile that it writes.
CLIENTS = {
    "pip": ("pypi", "/usr/bin/python3 -m pip install --retries 0 --target . app", ""),
    "uv": ("pypi", "uv sync --python /usr/bin/python3", "uv.lock"),
    "npm": ("npm", "npm install", "package-lock.json"),
    "pnpm": ("npm", "pnpm install", "pnpm-lock.yaml"),
    "yarn": ("npm", "yarn install", "yarn.lock"),
    "cargo": ("cargo", "cargo fetch", "Cargo.lock"),
    "go": ("go", "go get x.test/App", "go.sum"),
    "conda": ("conda", "conda create -y -p ./env --override-channels -c $CHANNEL app", ""),
    "micromamba": (
        "conda",
        "micromamba create -y -p ./env --override-channels -c $CHANNEL app",
        "",
    ),
    "mvn": ("maven", "mvn -B -s settings.xml -Dmaven.repo.local=m2 validate", ""),
}
REGISTRY_URLS = {name: registry["url"].rstrip("/") for name, registry in CONFIG.items()}
MIRRORS = {name: f"http://postern.internal/packages/{name}" for name in CONFIG}
MIRRORS["pypi"] += "/simple"


class Client:
    def __init__(self, name, registries, directory):
        self.name, self.registries, self.directory, self.runs = name, registries, directory, 0
        self.ecosystem, self.command, self.lockfile = CLIENTS[name]
        self.app, self.lib = NAMES.get(self.ecosystem, ("app", "lib"))
        self.publish = getattr(registries, self.ecosystem)
        self.publish(self.lib, "1.0.0")
        self.publish(self.app, "1.0.0", self.lib)
        registries.maven("org.codehaus.plexus:plexus-utils", "1.1")  # a dependency that Maven adds

    def purl(self, version):
        return PURLS.get(self.ecosystem, f"pkg:{self.ecosystem}/lib@") + version

    def run(self, namespace, variables, urls=REGISTRY_URLS, command="", lockfile=None):
        """Runs the client in a new project and home directory, so that nothing is cached."""
        self.runs += 1
        self.home, url = self.directory / str(self.runs), urls[self.ecosystem]
        mirror = f"<mirror><id>central</id><mirrorOf>*</mirrorOf><url>{url}</url></mirror>"
        files = PROJECT | {
            ".cargo/config.toml": '[source.crates-io]\nreplace-with = "lab"\n'
            f'[source.lab]\nregistry = "sparse+{url}/"\n',
            ".npmrc": f"registry={url}/\nupdate-notifier=false\nfetch-retries=0\n",
            "settings.xml": f"<settings><mirrors>{mirror}</mirrors></settings>",
        }
        for name, text in (files | ({self.lockfile: lockfile} if lockfile else {})).items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)
        variables = variables | {
            "PATH": f"{os.environ['PATH']}:{clients.NODE}/node_modules/.bin:{clients.CONDA}/bin",
            "HOME": str(self.home),
            "RUSTUP_HOME": os.environ["RUSTUP_HOME"],
            "CONDA_PKGS_DIRS": f"{self.home}/pkgs",
            "YARN_CACHE_FOLDER": f"{self.home}/yarn",
            "PIP_TRUSTED_HOST": "postern.internal",
            "GOSUMDB": self.registries.sum_database.setting,
        }
        variables |= dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "GOPROXY", "CHANNEL"), url)
        return namespace.run(
            "sh", "-c", f"{command or self.command} 2>&1", env=variables, cwd=self.home
        )

    def run_through_gateway(self, gateway, rules=None, **options):
        """Runs the client in a new sandbox. Returns the finished process and the purls
        delivered.
        """
        box = gateway.attach_with_packages(self.ecosystem, **(rules or {}))
        done = self.run(box, {} if "urls" in options else box.info["env"], **options)
        delivered = json.loads(gateway.cli_ok("packages", box.name, "--json"))["packages"]
        return done, {each["purl"].split("?")[0] for each in delivered}
