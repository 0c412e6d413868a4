// Small real projects. `install` runs outside with the network, and fills the user's caches.
// `inside` then runs in a sandbox with none, and `after` outside again. Each prints `says`.
const json = (value) => JSON.stringify(value, null, 2);

const nodeProject = {
  'package.json': json({
    name: 'app',
    version: '1.0.0',
    scripts: { test: 'node test.js' },
    dependencies: { 'is-odd': '3.0.1' },
  }),
  'test.js': 'console.log("odd:", require("is-odd")(3));',
};

const pom = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>example</groupId><artifactId>app</artifactId><version>1</version>
  <properties>
    <maven.compiler.source>11</maven.compiler.source>
    <maven.compiler.target>11</maven.compiler.target>
  </properties>
  <dependencies><dependency>
    <groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version>
  </dependency></dependencies>
  <build><plugins><plugin>
    <artifactId>maven-compiler-plugin</artifactId><version>3.11.0</version>
  </plugin></plugins></build>
</project>`;

export const projects = {
  npm: {
    files: { ...nodeProject, '../.npmrc': 'fund=false\n//registry.example/:_authToken=PLANTED\n' },
    cache: '.npm/_cacache',
    install: 'npm install --no-audit',
    inside: 'npm ci --offline --no-audit && npm test',
    after: 'npm install --offline --no-audit && npm test',
    says: /odd: true/,
  },
  pnpm: {
    files: nodeProject,
    cache: '.local/share/pnpm/store',
    install: 'pnpm install',
    inside: `pnpm remove is-odd --config.offline=true && pnpm add --offline is-odd@3.0.1
             rm -r node_modules && pnpm install --offline --frozen-lockfile && pnpm test`,
    after: 'pnpm add --offline is-number@6.0.0 && pnpm test',
    says: /odd: true/,
  },
  pip: {
    files: { 'test_app.py': 'import six\nprint("six:", six.__version__)\n' },
    install: 'python3 -m venv .venv && .venv/bin/pip install six==1.16.0',
    inside: '.venv/bin/pip install six==1.16.0 && .venv/bin/pip check && .venv/bin/python test_app.py',
    after: '.venv/bin/pip check && .venv/bin/python test_app.py',
    says: /six: 1.16.0/,
  },
  uv: {
    files: {
      'pyproject.toml': `[project]
name = "app"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["six==1.16.0"]\n`,
      'test_app.py': 'import six\nprint("six:", six.__version__)\n',
    },
    cache: '.cache/uv',
    install: 'uv sync',
    inside: 'uv run --offline test_app.py && rm -r .venv && uv sync --offline && uv run test_app.py',
    after: 'uv run --offline test_app.py',
    says: /six: 1.16.0/,
  },
  cargo: {
    files: {
      'Cargo.toml': `[package]
name = "app"\nversion = "1.0.0"\nedition = "2021"\n[dependencies]\nitoa = "=1.0.9"\n`,
      'src/lib.rs': '#[test] fn prints() { assert_eq!(itoa::Buffer::new().format(7), "7"); }',
      '../.cargo/credentials.toml': '[registry]\ntoken = "PLANTED"\n',
    },
    cache: '.cargo/registry',
    install: 'cargo fetch',
    inside: 'cargo test --lib',
    // Nothing is built again, since each path is the same.
    after: 'cargo test --lib --offline >log 2>&1 && ! grep Compiling log && cat log',
    says: /1 passed/,
  },
  go: {
    files: {
      'go.mod': 'module example.test/app\n\ngo 1.19\n\nrequire github.com/google/uuid v1.6.0\n',
      'app.go': `package app
import "github.com/google/uuid"
func Zero() string { return uuid.Nil.String() }\n`,
      'app_test.go': `package app
import "testing"
func TestZero(t *testing.T) { if len(Zero()) != 36 { t.Fail() } }\n`,
    },
    cache: 'go/pkg/mod',
    install: 'go mod tidy',
    // One build cache in the project spares compiling the standard library twice.
    inside: 'GOCACHE=$PWD/.built go test -vet=off .',
    after: 'GOCACHE=$PWD/.built go test -vet=off -count=1 .',
    says: /ok\s+example.test\/app/,
  },
  maven: {
    files: {
      'pom.xml': pom,
      'src/test/java/AppTest.java': `public class AppTest {
  @org.junit.Test public void adds() { org.junit.Assert.assertEquals(2, 1 + 1); }
}`,
      '../.m2/settings.xml':
        '<settings><servers><server><id>a</id><password>PLANTED</password></server></servers></settings>',
    },
    cache: '.m2/repository',
    // Outside, Java would take the account's home and not this scratch one.
    install: 'MAVEN_OPTS=-Duser.home=$HOME mvn -B -q test',
    inside: 'rm -r target && mvn -B -o test',
    after: 'MAVEN_OPTS=-Duser.home=$HOME mvn -B -o test',
    says: /Tests run: 1, Failures: 0/,
  },
  cmake: {
    files: {
      'CMakeLists.txt': `cmake_minimum_required(VERSION 3.16)
project(app C)
find_package(SQLite3 REQUIRED)
add_executable(app app.c)
target_link_libraries(app SQLite::SQLite3)
enable_testing()
add_test(NAME app COMMAND app)\n`,
      'app.c': '#include <sqlite3.h>\nint main(void) { return !sqlite3_complete("select 1;"); }\n',
    },
    install: 'cmake -B build',
    inside: 'touch CMakeLists.txt && cmake --build build && ctest --test-dir build',
    after: 'touch app.c && cmake --build build && ctest --test-dir build',
    says: /100% tests passed/,
  },
  'git-lfs': {
    files: { '.gitattributes': '*.bin filter=lfs -text\n' },
    install: `git config --global user.name A && git config --global user.email a@example.com
              git init -q && git lfs install && head -c 300000 /dev/urandom >big.bin`,
    inside: 'git add . && git commit -qm big && git cat-file blob HEAD:big.bin',
    after: 'git lfs fsck && git cat-file blob HEAD:big.bin',
    says: /oid sha256:/,
  },
};
