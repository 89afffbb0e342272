"""Builds the matcher's lexicon from Faker's names, the nicknames and cleanco packages, and the lists below."""

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import faker.providers.person
import numpy as np
from cleanco.termdata import terms_by_type
from nicknames import NickNamer
from numpy.typing import NDArray

from samegrain.matching.compare import lexicon
from samegrain.matching.compare.respelling import romanise
from samegrain.matching.compare.words import IDEOGRAPHS, hash_word
from samegrain.matching.normalise import fold_text

# In each list, commas part the groups of synonyms. The first word of a group stands for the others.
WORDS = {
    lexicon.TITLE | lexicon.MALE: "mr mister herr monsieur senor signor dhr, sir, lord, master",
    lexicon.TITLE | lexicon.FEMALE: "mrs ms miss frau madame mme mlle senora sra srta signora mevr, lady, dame",
    lexicon.TITLE: "dr doctor, prof professor, rev reverend, hon, capt captain, phd, md, esq, mx",
    lexicon.MALE: "male",
    lexicon.FEMALE: "female",
    lexicon.GENERATION: "jr junior jnr, sr senior snr, filho, neto, fils, hijo",
    lexicon.LEGAL: "ltd limited ltda limitada, inc incorporated, corp corporation, co company cia cie, pty proprietary,"
    " pvt private, holdings holding, group grp, ooo, oao, zao, jsc, ojsc, cjsc, kk",
    lexicon.ADDRESS: "st street str saint strasse, rd road, ave avenue av avenida, blvd boulevard bd, ln lane,"
    " ct court, pl place, sq square, hwy highway, pkwy parkway, ter terrace, cres crescent, cir circle, dr drive,"
    " apt apartment flat unit suite ste, fl floor, bldg building, rm room, n north, s south, e east, w west,"
    " ne northeast, nw northwest, se southeast, sw southwest, mt mount, ft fort, rue, via, calle, rua, weg, box",
    lexicon.PLACEHOLDER: "na, nil, null, none, nan, no, not, unknown, unk, tbd, tba, missing, noemail, nomail, noreply,"
    " test, dummy, redacted, declined, refused, withheld, anonymous, x, xx, xxx, unbekannt, inconnu, desconocido",
    lexicon.STOP_WORD: "the, of, and, for, in, on, at, to, with, de, del, der, des, di, du, da, do, la, le, el, al,"
    " et, und, van, von",
    0: "intl international, natl national, univ university, dept department, assn association assoc, mfg manufacturing,"
    " svcs services, bros brothers, ctr center centre, inst institute, mgmt management, govt government, vol volume,"
    " pt part, colour color, grey gray, theatre theater",
}
NUMERALS = (
    "i one first, ii two second, iii three third, iv four fourth, v five fifth, vi six sixth, vii seven seventh,"
    " viii eight eighth, ix nine ninth, x ten tenth, xi eleven eleventh, xii twelve twelfth, xiii thirteen,"
    " xiv fourteen, xv fifteen, xvi sixteen, xvii seventeen, xviii eighteen, xix nineteen, xx twenty"
)
# One group for each colour, with its shades, in English, German, French, Spanish, Portuguese, Italian and Dutch.
COLOURS = """
black blk schwarz noir noire negro negra preto preta nero nera zwart, white wht weiss blanc blanche blanco blanca
branco branca bianco bianca wit, grey gray silver slv charcoal graphite grau silber gris argent plata cinza prata grigio
argento grijs zilver, red burgundy maroon rot rouge rojo roja vermelho vermelha rosso rossa rood, blue navy cyan
turquoise teal blau bleu bleue azul blu azzurro blauw, green olive grun gruen vert verte verde groen, yellow gelb jaune
amarillo amarelo giallo geel, orange naranja laranja arancione oranje, pink magenta rosa roze, purple violet lila morado
roxo viola paars, brown braun marron marrom marrone bruin, beige cream ivory khaki, gold dorado dourado oro goud
"""
# A name and its short forms, in languages that the nicknames package lacks.
NICKNAMES = """
jose pepe, josefa pepa, francisco paco pancho curro chico xico, manuel manolo manu, ignacio nacho, enrique quique
kike, guillermo memo, jesus chuy chus, dolores lola, guadalupe lupe, concepcion concha conchita, rosario charo,
eduardo lalo edu, alberto beto, roberto beto, antonio toni tono tonio, mercedes merche, isabel isa chabela, jose ze,
luis lucho, giuseppe beppe peppe pino, giovanni gianni nanni, luigi gigi gino, salvatore toto salvo, vincenzo enzo,
domenico mimmo, francesco checco franco, alessandro sandro ale, johannes hans hannes jan, josef sepp jupp, wolfgang
wolf, friedrich fritz, heinrich heinz heiner, nikolaus klaus, ulrich uli, margarete grete gretel, katharina kathi
katja, elisabeth lisa liesel, ursula uschi, susanne susi, gabriele gabi, matthias matze, joachim achim jochen,
cornelis kees cor, hendrik henk, willem wim pim, gerardus gerard gert, jacobus jaap koos, petrus piet, antonius ton
teun, aleksandr sasha shura sanya, aleksandra sasha shura, aleksei alyosha lyosha, dmitrii dima mitya, dmitry dima,
mikhail misha, vladimir vova volodya, nikolai kolya, ivan vanya, sergei seryozha, evgenii zhenya, pavel pasha, mariya
masha, maria masha, natalya natasha, ekaterina katya, elena lena, olga olya, tatyana tanya, anastasiya nastya,
svetlana sveta, anna anya ania, katarzyna kasia, malgorzata gosia, joanna asia, barbara basia, jakub kuba, aleksandra
ola, wojciech wojtek, tomasz tomek, krzysztof krzysiek, piotr piotrek, jan honza janek, josef pepa, lars lasse, nils
nisse, karl kalle, istvan pista, laszlo laci, ferenc feri, erzsebet erzsi, konstantinos kostas, dimitrios dimitris
mimis, georgios giorgos, ioannis giannis, muhammad mohamed mohammed mohd mehmet, abraham avi, yosef yossi, yitzhak
itzik
"""


def build() -> lexicon.Lexicon:
    classes: dict[str, int] = defaultdict(int)
    for name, added in _faker_names():
        classes[name] |= added
    for name, found in classes.items():  # a name that is both, or also a surname, says nothing of a person's sex
        if found & lexicon.MALE and found & lexicon.FEMALE:
            classes[name] &= ~(lexicon.MALE | lexicon.FEMALE)

    short_forms = [*NickNamer().nickname_lookup.items(), *((name, others) for name, *others in _groups(NICKNAMES))]
    pairs = {(name, other) for name, others in short_forms for other in others if name != other}
    for name in {name for pair in pairs for name in pair}:
        classes[name] |= lexicon.GIVEN
    for term in _words(term.replace(".", "") for terms in terms_by_type.values() for term in terms):
        classes[term] |= lexicon.LEGAL

    stands_for: dict[str, str] = {}
    for added, text in WORDS.items():
        for group in _groups(text):
            for word in group:
                classes[word] = (
                    classes[word] & ~(lexicon.GIVEN | lexicon.SURNAME | lexicon.MALE | lexicon.FEMALE) | added
                )
            stands_for |= dict.fromkeys(group[1:], group[0])
    for value, group in enumerate(_groups(NUMERALS), 1):
        for word in group:
            generation = lexicon.GENERATION if word in ("ii", "iii", "iv") else 0
            classes[word] = classes[word] & lexicon.PLACEHOLDER | lexicon.NUMERAL | generation
            stands_for[word] = str(value)

    for number, group in enumerate(_groups(COLOURS), 1):
        for word in group:
            classes[word] |= number << lexicon.CLASSES

    synonyms = ["", *sorted(set(stands_for.values()))]
    entries = {
        hash_word(word): synonyms.index(stands_for.get(word, "")) << lexicon.CLASS_BITS | found
        for word, found in classes.items()
    }
    nicknames = {hash_word(name) ^ hash_word(other): 1 for name, other in pairs}
    return lexicon.Lexicon(_table(entries), np.array([*map(hash_word, synonyms)]), _table(nicknames))


def _faker_names() -> Iterator[tuple[str, int]]:
    lists = {
        "first_names": lexicon.GIVEN,
        "first_names_male": lexicon.GIVEN | lexicon.MALE,
        "first_names_female": lexicon.GIVEN | lexicon.FEMALE,
        "first_romanized_names": lexicon.GIVEN,
        "last_names": lexicon.SURNAME,
        "last_romanized_names": lexicon.SURNAME,
    }
    for locale in pkgutil.iter_modules(faker.providers.person.__path__):
        provider = importlib.import_module(f"faker.providers.person.{locale.name}").Provider
        for attribute, added in lists.items():
            if isinstance(names := getattr(provider, attribute, ()), Iterable):
                yield from ((name, added) for name in _words(names) if len(name) > 2)


def _words(texts: Iterable[str]) -> list[str]:
    """Those that the matcher reads as one word, as it spells them."""
    spelled = (romanise(fold_text(text)).replace("'", "") for text in texts)
    return [word for word in spelled if len(word) > 1 and word.isalpha() and ord(max(word)) < IDEOGRAPHS]


def _groups(text: str) -> list[list[str]]:
    return [group.split() for group in text.split(",")]


def _table(entries: Mapping[int, int]) -> NDArray[np.int64]:
    table = np.zeros(1 << (len(entries) * 3 // 2).bit_length(), np.int64)
    for word_hash, rest in sorted(entries.items()):
        slot = word_hash % len(table)
        while table[slot]:
            slot = (slot + 1) % len(table)
        table[slot] = word_hash << (lexicon.CLASS_BITS + lexicon.SYNONYM_BITS) | rest
    return table


if __name__ == "__main__":
    np.savez_compressed(lexicon.PATH, **build()._asdict())
