"""Code is kept as it is, and secrets go from commands, sentences and settings. All the values are invented."""

import json

import pytest

from reverie._text.redaction.redact import is_secret_name, redact, redact_json

PASSWORD = "Otter9lamp"
RANDOM = "q7Lm2XvB9tRk4ZpW8nYc3HdF6sJg1AeU5oKi0TbN"

CODE = r"""
row = {"token": secrets.token_hex(16), "secret": uuid.uuid4().hex}
token = base64.b64encode(os.urandom(32)).decode()
api_key = settings.OPENAI_API_KEY_V2
token=sha256(seed).hexdigest()[:16]
client = Client(api_key=api_key, token=oauth2_token, password=pw)
connect(host=host, password=passwd)
connect(user=user, password=chosen)
    password=supplied,
self.password = password1
self._token = refresh_token_2
password = user_input
password = new_password2
password = form.cleaned_data["password1"]
password = getpass("Password: ", stream="stderr")
password = await vault.read2("db")
url = "?password=" + entered + "&next=1"
def login(user: str, password: str, token: OAuth2Token | None = None) -> None:
password: SecretStr
password: Optional[str] = None
private_key: Ed25519PrivateKey
secret: bytes32
const token = crypto.randomBytes(32).toString('hex');
const body = { password: hashedPassword, token: req.body?.token2 };
let api_key: Option<String> = env::var("KEY2").ok();
token := uuid.NewV4().String()
$password = $row['password'];
password: ${{ secrets.DB_PASSWORD }}
password: "{{ vault_db_password }}"
password: !Ref DbPassword
export API_KEY=$MEM0_API_KEY
API_KEY=<your key>
api_key = "YOUR_API_KEY_1"
token = f"{prefix}-{uuid4()}"
DB_PASSWORD = "db-password"
UPDATE users SET password = :password, token = $1 WHERE pwd=@pwd
postgresql://user:password@localhost/app
if token == expected_sha256: pass
first_pass = "finished"
get("password", "default")
CACHE_KEY=9f86d081884c7d659a2feaa0c55ad015
mysql -u root -p inventory
mysql -h db -P3306 -u ana -p$MYSQL_PWD
docker run --name mysql -p3306:3306 mysql:8
find /var/lib/mysql -print
sshpass -f creds ssh -p 2222 build7
docker login -u ana --password-stdin registry2.example
curl -u "$USER:$TOKEN" https://example.org
mkdir -p build2 && ssh -p 2222 host && redis-cli -p 6380 ping
Use the --password option, or --token TOKEN.
"""
PROSE = """
Das Passwort ist abgelaufen.
Das Passwort für server01 ist im Tresor.
Le mot de passe est trop court.
La clave es practicar 30min cada día.
Пароль должен содержать 12 символов.
密码是必填项，密码保存在 vault01 里。
密码是2024年改的。
パスワードは12文字以上です。
Reset the password on server01 before Friday.
The password was changed on 2031-03-02.
The password is SHA256-hashed, and the wifi password is WPA2.
1Password is my password manager.
Our password manager is KeePass2.
Ich brauche das Passwort für Server01.
The secret is that the Boeing747 was late.
The boarding pass is in seat 14C.
The reply chatcmpl-9fK2mQx7LpW3vZr8TnB5yHc1JdS6a has the digest sha256-{RANDOM}.
""".replace("{RANDOM}", RANDOM)
PASSWORDS = """
mysql -h db -u ana -p{} shop
mysqldump --single-transaction -uana -p'{}' shop > shop.sql
docker exec db mariadb -p{}
curl -sS -X POST https://example.org -u ana:{}
curl --user "ana:{}" https://example.org
sshpass -p {} ssh -p 2222 ana@host
redis-cli -h cache -a {} ping
docker login -u ana -p {} registry.example
mongosh -u ana -p "{}"
sqlcmd -S db -U sa -P {}
ldapsearch -D cn=ana -w {}
smbclient //files/share -U ana%{}
sqlplus ana/{}
openssl rsa -in a.pem -passin pass:{}
keytool -list -storepass {}
htpasswd -bc users ana {}
unzip -P {} a.zip
echo {} | sudo -S reboot
echo 'ana:{}' | chpasswd
deploy --password {} --force
wget --http-password={} https://example.org
subprocess.run(["mysql", "-u", "ana", "-p{}"])
subprocess.run(["deploy", "--password", "{}"])
CREATE USER ana IDENTIFIED BY '{}';
ALTER ROLE ana WITH PASSWORD '{}';
machine example.org login ana password {}
requirepass {}
net user ana {} /add
requests.get(url, auth=("ana", "{}"))
smtp.login("ana", "{}")
Das Passwort vom Router heißt {}
Mein Passwort lautet {}.
Das WLAN-Kennwort für server01 ist jetzt {}
Le mot de passe du routeur est « {} ».
Mot de passe : {}
La contraseña es {}.
A minha senha é {}
La password è {}
Het wachtwoord is {}.
Lösenordet är {}
Salasanani on {}
Moje hasło to {}
Şifrem {}
Пароль от почты — {}
Мой пароль {}
كلمة المرور هي {}
पासवर्ड {} है
Mật khẩu là {}
数据库的密码是{}，别外传。
密码：{}
我把密码改成了 {}
パスワードは{}です。
비밀번호는 {}입니다.
รหัสผ่านคือ {}
I changed my password to {} today.
Log in with the password {} and wait.
Use {} as the password.
**Password:** {}
| password | {} |
password = {}
  password: {}
spring.datasource.password={}
Server=db;Uid=ana;Pwd={};Encrypt=yes
<password>{}</password>
<add key="DbPassword" value="{}"/>
password: str = "{}"
connect(password=b"{}")
User(name=ana, password={})
os.environ["DB_PASSWORD"] = "{}"
define('DB_PASSWORD', '{}');
auth: {{ user: 'ana', pass: '{}' }}
"""


@pytest.mark.parametrize("text", [*CODE.strip().splitlines(), *PROSE.strip().splitlines(), CODE])
def test_code_and_talk_about_secrets_are_kept(text):
    assert redact(text) == (text, [])


@pytest.mark.parametrize("frame", PASSWORDS.strip().splitlines())
def test_a_password_goes_and_nothing_else(frame):
    clean = frame.format("[REDACTED:password]")
    for password in PASSWORD, "hunter22", "7r!ck#Y_one":
        assert redact(frame.format(password)) == (clean, ["password"])
    assert redact(clean) == (clean, [])
    assert json.loads(redact(json.dumps([frame.format(PASSWORD)]))[0]) == [clean]


@pytest.mark.parametrize(
    "frame", ["mysql -p{}", "curl -u ana:{}", "deploy --password {}", "db:\n  password: {}\n", "Passwort: „{}“"]
)
def test_a_plain_word_goes_where_only_a_password_can_stand(frame):
    assert redact(frame.format("marzipan"))[0] == frame.format("[REDACTED:password]")


@pytest.mark.parametrize(
    "frame",
    [
        "user,password\nines,{0}\nolaf,{0}",
        'Here they are:\r\n"Name";"Admin Password";"Room"\r\n"Ek; Ines";"{0}";4\r\nThat is all.',
        "```csv\nPasswort\tuser\n{0}\tines\n```",
        "| user | password |\n|------|------|\n| ines | {0} |\n| olaf | none |\n",
        "user   password\nines   {0}\n",
        "INSERT INTO users (id, name, `password`) VALUES (1, 'O''Hara, I', '{0}'),\n  (2, lower('A'), '{0}');",
        "xfreerdp /v:desk /u:ines /p:{0}",
        "Log in with ines / {0}. The other credentials are olaf:{0}",
    ],
)
def test_a_password_goes_by_its_column_or_place(frame):
    assert redact(frame.format(PASSWORD)) == (frame.format("[REDACTED:password]"), ["password"])


@pytest.mark.parametrize(
    "text",
    [
        "connect(\nuser, password,\nhost, database,\n)",
        "password  Your own\nusername  Your login\n",
        "user,password\n\nThese,columns",
        "| password | yours |\n| hostname | ours |",
        "DB_USER\tthe user\nDB_PASS\tthe password\nDB_HOST\tour server",
        "The login is at portal:8443/auth2, or log in with Okta / OAuth2.",
        "test,pass\nlogin,sometimes",
        "INSERT INTO users (name, password) VALUES (%s, %s), (:name, hashed), ('ines', '{hashed}')",
        "Cookie: theme=solarized-dark-2024; session=<your session>",
    ],
)
def test_what_only_resembles_a_table_of_passwords_is_kept(text):
    assert redact(text) == (text, [])


def test_a_session_cookie_goes():
    assert redact(f"Cookie: theme=dark; sessionid={RANDOM}")[0] == "Cookie: theme=dark; sessionid=[REDACTED:token]"


def test_a_variable_that_the_text_defines_is_kept():
    code = "attempt2 = ask()\npassword = attempt2\n"
    assert redact(code) == (code, [])


@pytest.mark.parametrize(
    "key",
    [
        *(prefix + RANDOM for prefix in ("m0-", "gsk_", "xai-", "tvly-dev-", "rvk_", "acme_", "zed-live-")),
        *(prefix + "3f9a" * 10 for prefix in ("m0-", "dop_v1_", "sk_")),
    ],
)
def test_a_providers_key_goes_with_no_name_beside_it(key):
    assert redact(f"Try {key}, please.") == ("Try [REDACTED:api-key], please.", ["api-key"])


@pytest.mark.parametrize(
    "frame", ["Der API-Schlüssel ist {}.", "密钥是{}。", "aws configure set aws_secret_access_key {}", "MAPS_KEY={}"]
)
def test_a_key_goes_by_its_name(frame):
    assert redact(frame.format(RANDOM))[0] == frame.format("[REDACTED:api-key]")


def test_a_command_that_is_a_list_loses_its_password():
    def call(password):
        return {"argv": ["redis-cli", "-a", password, "ping"], "more": ["deploy", "--password", password]}

    assert redact_json(call(PASSWORD)) == (call("[REDACTED:password]"), ["password"])
    assert json.loads(redact(json.dumps(call(PASSWORD), indent=2))[0]) == call("[REDACTED:password]")


def test_keys_and_headings_name_secrets_in_any_language():
    for name in "Passwort", "密码", "passwords", "pw", "db_pass":
        assert json.loads(redact(json.dumps({name: "red kites"}))[0]) == {name: "[REDACTED:password]"}
    assert all(map(is_secret_name, ["Contraseña", "secret_key_base", "client secret"]))
    assert not any(map(is_secret_name, ["next_page_token", "bypass", "password_hint", "name"]))


def test_a_login_pair_and_a_cookie_are_redacted():
    given = {"auth": ("ana", "Larch7-gate"), "headers": {"Cookie": "sid=v8Kq21zLp90xW"}, "cookie": "ginger"}
    assert redact_json(given)[0] == {
        "auth": ["ana", "[REDACTED:password]"],
        "headers": {"Cookie": "[REDACTED:header]"},
        "cookie": "ginger",
    }
