# Packs a tree that packaging/build has staged; it defines seeker_version, stage and sources.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
# Every rpm in the RHEL family reads xz.
%global _binary_payload w2.xzdio

Name: seeker
Version: %{seeker_version}
Release: 1
Summary: Saves CPU energy by slowing only the cores whose work waits on memory
# The programs contain the GNU C library.
License: (MIT OR Apache-2.0) AND LGPL-2.1-or-later
# The programs are static, and the hint library is for those who choose to link it.
AutoReq: no
Recommends: ipmitool

%description
%(cat %{sources}/description)

%install
cp -a %{stage}/. %{buildroot}

%post
/sbin/ldconfig || :
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :

%preun
[ "$1" != 0 ] || /usr/share/seeker/before-removal

%postun
/sbin/ldconfig || :
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || :
	[ "$1" = 0 ] || systemctl try-restart seekerd.service seeker-site.service || :
fi

%files
%defattr(-,root,root,-)
%dir /etc/seeker
%config(noreplace) /etc/seeker/*
/usr/bin/*
/usr/include/*
/usr/lib64/libseeker_hint.*
/usr/lib64/pkgconfig/*
/usr/lib/systemd/system/*
/usr/share/seeker
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
%doc /usr/share/doc/seeker
%doc /usr/share/man/man1/*
